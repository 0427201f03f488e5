// Figures, times and names, as a person reads them.

import { h } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * To the cent, unless it would then look like nothing.
 * @param {number} usd
 */
export function dollars(usd) {
  return `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;
}

/** @param {number} number */
export function roughly(number) {
  return compact.format(number);
}

/**
 * @param {number} number
 * @param {string} noun
 * @param {string} [plural]
 */
export function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

/** @param {string} timestamp */
export function time(timestamp) {
  const moment = new Date(timestamp);
  const isToday = moment.toDateString() === new Date().toDateString();
  const whole = calendar.format(moment);
  return h("time", { dateTime: timestamp, title: whole }, isToday ? clock.format(moment) : whole);
}

/**
 * Spells out the characters with which a name or a command could pass for another.
 * @param {string} text
 */
export function plain(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (hidden) => `\\u{${hidden.charCodeAt(0).toString(16)}}`);
}

/**
 * One of Link's messages as a sentence, with its commands set apart.
 * @param {string} text
 */
export function sentence(text) {
  const capitalized = text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
  return prose(capitalized);
}

/** @param {string} text in which backticks mark commands */
export function prose(text) {
  return plain(text)
    .split(/`([^`\n]+)`/)
    .map((part, place) => (place % 2 ? h("code", "", part) : part));
}
