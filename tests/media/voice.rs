//! Voice notes, by a provider and by the real Whisper and Piper.

use std::fs;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::MODEL;
use crate::phone::fakes::{Note, Phone, Service};
use crate::support::provider::KEY;
use crate::support::{Invocation, Provider, Tier, World, assert_has, eventually, serve};

fn send_voice_note(phone: &Phone, ogg: &[u8]) {
    phone.post(Note {
        file: Some(("voice.oga".into(), ogg.into())),
        ..Note::new("")
    });
}

/// The two audio endpoints of OpenAI's API, and the forms that they were sent.
fn audio_api() -> (impl FnOnce(Router) -> Router, Arc<Mutex<Vec<String>>>) {
    let forms = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&forms);
    let transcribe = move |headers: HeaderMap, body: Bytes| async move {
        let (kind, form) = (
            headers["content-type"].to_str().unwrap(),
            String::from_utf8_lossy(&body),
        );
        let boundary = kind.strip_prefix("multipart/form-data; boundary=").unwrap();
        let is_whole = form.starts_with(&format!("--{boundary}\r\n"))
            && form.ends_with(&format!("\r\n--{boundary}--\r\n"))
            && form.contains("name=\"file\"; filename=\"audio.ogg\"");
        if !is_whole || headers["authorization"] != format!("Bearer {KEY}") {
            return Err(StatusCode::BAD_REQUEST);
        }
        seen.lock().unwrap().push(form.into_owned());
        Ok(Json(json!({"text": "/new means nothing here"})))
    };
    let speak = async |Json(body): Json<Value>| {
        assert_eq!(
            (&body["input"], &body["response_format"]),
            (&json!("Heard you."), &json!("opus"))
        );
        [&b"OggS"[..], &[0; 24], b"OpusHead"].concat()
    };
    let extend = move |router: Router| {
        let router = router.route("/v1/audio/transcriptions", post(transcribe));
        router.route("/v1/audio/speech", post(speak))
    };
    (extend, forms)
}

#[test]
fn the_agents_own_provider_hears_and_speaks_and_another_only_if_it_is_named() {
    let ((own_api, own), (other_api, other)) = (audio_api(), audio_api());
    let (mut world, provider) = (World::fake(), Provider::local(own_api));
    let groq = serve(other_api(Router::new())) + "/v1";
    for (name, url) in [("OPENAI", &provider.url), ("GROQ", &groq)] {
        world.env.push((format!("{name}_API_KEY"), KEY.into()));
        world.env.push((format!("{name}_BASE_URL"), url.into()));
    }
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent config set voice.reply true").ok();
    world.lnk("agent start --model openai/gpt-6-sol").ok();
    provider.will(["**Heard** you.".into()]);
    send_voice_note(&phone, &[b'a'; 120_000]);
    assert_eq!(phone.next().text, "Heard you.");
    assert_eq!(phone.next().shown_as, Some("voice"));
    let said = "transcribed; a word may be misheard:]\n/new means nothing here";
    assert_has(&provider.last().text(), said);
    let calls = world.lnk("agent usage --calls").json();
    assert_eq!(
        (&calls[0]["chat"], &calls[0]["usd"]),
        (&json!(phone.chat()), &json!(0.0045))
    );
    assert!(other.lock().unwrap().is_empty());

    let set = |model| world.lnk("agent config set voice.model").arg(model);
    set("whisper-huge").fails_with("is no speech model");
    set("anthropic/whisper").fails_with("no speech model at anthropic");
    set("groq/whisper-large-v3").ok();
    world.lnk("agent config set voice.reply false").ok();
    send_voice_note(&phone, b"sound");
    phone.next();
    assert_has(&other.lock().unwrap()[0], "\r\n\r\nwhisper-large-v3\r\n");
    assert_eq!(own.lock().unwrap().len(), 1);
}

fn spoken(world: &World, words: &str) -> Vec<u8> {
    let mut speak = world.command("/bin/sh");
    let script =
        "espeak-ng -v en-us -s 165 --stdout \"$0\" | opusenc --quiet --ignorelength - note.ogg";
    speak.args(["-c", script, words]).current_dir(world.home());
    Invocation::new(speak).ok();
    fs::read(world.home().join("note.ogg")).unwrap()
}

#[test]
#[ignore = "needs espeak-ng and opusenc, and downloads Whisper; .ci/run runs it"]
fn whisper_hears_a_telegram_voice_note_and_piper_answers_it() {
    // Whisper mishears many of espeak-ng's words, but these at any speed.
    const WORDS: &str = "Good morning. Please send me the information about the project tomorrow.";
    let is_heard = |provider: &Provider, words: &str| {
        assert_has(&provider.last().newest_text().to_lowercase(), words);
    };
    // The real harnesses run with no way to a registry, so the fake one installs.
    let mut world = World::fake();
    world.share_store();
    let provider = Provider::for_world(&mut world);
    let phone = Phone::connected(Service::Telegram, &mut world);
    world.lnk("agent config set voice.reply true").ok();
    world.lnk_online("agent start --model").arg(MODEL).ok();
    provider.will(["Of course. The *computer* is in the kitchen, next to the window.".into()]);
    let note = spoken(&world, WORDS);
    send_voice_note(&phone, &note);
    let reply = || {
        phone
            .sent()
            .into_iter()
            .find(|it| it.shown_as == Some("voice"))
    };
    eventually("it answers aloud", || reply().is_some());
    is_heard(&provider, "send me the information about the project");

    let file = world.home().join("reply.ogg");
    fs::write(&file, reply().unwrap().file.unwrap().1).unwrap();
    super::send(&world, &file, "And this?");
    is_heard(&provider, "kitchen");
    fs::write(&file, "no sound").unwrap();
    assert_has(&super::send(&world, &file, "?"), "reply.ogg: it is damaged");

    for (harness, tier) in [("openclaw", Tier::Native), ("hermes", Tier::Ubuntu)] {
        let mut world = World::real(harness, tier);
        let provider = Provider::for_world(&mut world);
        let phone = Phone::connected(Service::Telegram, &mut world);
        world.lnk("agent start --model").arg(MODEL).ok();
        send_voice_note(&phone, &note);
        assert_eq!(phone.next().text, "Noted.");
        is_heard(&provider, "send me the information about the project");
    }
}
