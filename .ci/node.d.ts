// The parts of Node that the harnesses' scripts use.
declare const process: {
  arch: string;
  argv: string[];
  env: Record<string, string | undefined>;
  platform: string;
  stdin: object;
  execve(file: string, args: string[], env: Record<string, string | undefined>): never;
};
declare const console: { error(error: unknown): void };
declare function require(name: "node:module"): typeof import("node:module");
declare function setTimeout(callback: () => void, milliseconds: number): void;

interface ImportMeta {
  resolve(specifier: string): string;
}

declare module "node:events" {
  function once(emitter: object, name: string): Promise<unknown[]>;
}
declare module "node:fs" {
  function existsSync(path: string): boolean;
  function mkdirSync(path: string, options: { recursive: true }): void;
  function writeFileSync(path: string, text: string): void;
}
declare module "node:fs/promises" {
  function copyFile(from: string, to: string): Promise<void>;
  function mkdir(path: string, options: { recursive: true }): Promise<void>;
  function mkdtemp(prefix: string): Promise<string>;
}
declare module "node:module" {
  type Load = (url: string, context: object) => { source: unknown };
  type Hooks = { load(url: string, context: object, next: Load): ReturnType<Load> };
  function registerHooks(hooks: Hooks): { deregister(): void };
}
declare module "node:path" {
  function basename(path: string): string;
  function join(...parts: string[]): string;
  function resolve(...parts: string[]): string;
}
declare module "node:url" {
  function pathToFileURL(path: string): { href: string };
}
