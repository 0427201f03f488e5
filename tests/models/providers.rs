//! The built-in providers, and the names that they share with local models.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::provider::KEY;
use crate::support::{Provider, World, assert_has, files_holding, ollama, read, serve, write};

/// A world that looks for local models only on a server of its own, which has none of these names.
pub fn world() -> (World, Provider) {
    let mut world = World::fake();
    let local = ollama::for_world(&mut world);
    (world, local)
}

/// Makes `provider` the one of this name.
pub fn stand_in(world: &mut World, name: &str, url: &str) {
    world.env.push((format!("{name}_API_KEY"), KEY.into()));
    world.env.push((format!("{name}_BASE_URL"), url.into()));
}

#[test]
fn each_is_called_at_its_own_path_with_its_own_header_and_has_a_dollar_budget() {
    let ((world, _local), provider) = (world(), Provider::start());
    let listed = world.lnk("provider list").json();
    for (model, path, header) in [
        (
            "gemini/gemini-3.8-flash",
            "/v1beta/openai/chat/completions",
            "authorization",
        ),
        ("azure/gpt-6-sol", "/openai/v1/responses", "api-key"),
        (
            "deepseek/deepseek-v4-pro",
            "/v1/chat/completions",
            "authorization",
        ),
        (
            "groq/openai/gpt-oss-120b",
            "/openai/v1/chat/completions",
            "authorization",
        ),
        ("minimax/MiniMax-M3", "/anthropic/v1/messages", "x-api-key"),
        (
            "perplexity/openai/gpt-6-sol",
            "/v1/responses",
            "authorization",
        ),
        (
            "mistral/mistral-large-latest",
            "/v1/chat/completions",
            "authorization",
        ),
    ] {
        let (name, id) = model.split_once('/').unwrap();
        let mut rows = listed.as_array().unwrap().iter();
        let row = rows.find(|row| row["name"] == name).unwrap();
        let start = world.lnk("agent start --model").arg(model);
        let start = start.env(row["key_variable"].as_str().unwrap(), KEY);
        let start = start.env(&format!("{}_BASE_URL", name.to_uppercase()), &provider.url);
        assert_has(&start.ok(), "Its budget is $10.00 a day (budget.daily_usd)");
        assert_eq!(world.send("hi").ok(), "Noted.\n");
        let request = provider.last();
        assert_eq!((&*request.path, &request.body["model"]), (path, &json!(id)));
        assert_has(request.headers[header].to_str().unwrap(), KEY);
    }
    // Mistral refuses a field that it does not know.
    assert_eq!(provider.last().body.get("stream_options"), None);
    let usage = world.lnk("agent usage").json();
    let models = usage["models"].as_array().unwrap();
    assert_eq!(models.len(), 7);
    assert!(models.iter().all(|it| it["usd"].as_f64().unwrap() > 0.0));

    let told: Value = serde_json::from_str(&read(world.harness_path(".lnk/model.json"))).unwrap();
    assert_eq!(told.get("provider"), None);
    assert_eq!(told["reasoning"], true);
}

#[test]
fn an_unknown_provider_a_missing_or_refused_key_and_a_model_without_tools_change_nothing() {
    let ((world, _local), provider) = (world(), Provider::start());
    // Google answers a bad key with a 400, in a list.
    let refusal = json!([{"error": {"code": 400, "message": "Please pass a valid API key"}}]);
    let google =
        serve(Router::new().fallback(async move || (StatusCode::BAD_REQUEST, Json(refusal))));
    // Hugging Face shows its list to anybody.
    let open_list = Router::new().route("/v1/models", get(Json(json!({"data": []}))));
    let open_list = serve(open_list.fallback(async |_: Request| StatusCode::UNAUTHORIZED));
    let before = read(world.path("agent.toml"));
    for (model, variable, key, url, cause) in [
        (
            "acme/x",
            "ACME_API_KEY",
            KEY,
            &provider.url,
            "no provider named acme",
        ),
        (
            "groq/x",
            "GROQ_API_KEY",
            "",
            &provider.url,
            "set GROQ_API_KEY",
        ),
        (
            "xai/x",
            "XAI_API_KEY",
            "made-up-and-wrong",
            &provider.url,
            "xAI answered 401",
        ),
        (
            "gemini/x",
            "GEMINI_API_KEY",
            KEY,
            &google,
            "Gemini answered 400: Please pass",
        ),
        (
            "huggingface/a/x",
            "HF_TOKEN",
            KEY,
            &open_list,
            "Hugging Face answered 401",
        ),
        (
            "gemini/lyria-3.5",
            "GEMINI_API_KEY",
            KEY,
            &provider.url,
            "gemini/lyria-3.5 cannot call tools",
        ),
    ] {
        let name = model.split_once('/').unwrap().0.to_uppercase();
        for line in ["agent start --model", "agent config set fallback"] {
            let command = world.lnk(line).arg(model).env(variable, key);
            command
                .env(&format!("{name}_BASE_URL"), url)
                .fails_with(cause);
        }
    }
    let azure = world.lnk("agent start --model azure/x");
    azure
        .env("AZURE_OPENAI_API_KEY", KEY)
        .fails_with("also needs AZURE_BASE_URL");
    assert_eq!(read(world.path("agent.toml")), before);
    assert!(files_holding(&world.home(), KEY).is_empty());
    assert!(provider.requests().is_empty());
}

#[test]
fn a_local_model_with_a_providers_prefix_stays_local() {
    let (mut world, cloud) = (World::fake(), Provider::start());
    stand_in(&mut world, "DEEPSEEK", &cloud.url);
    let models = json!({"data": [{"id": "deepseek/deepseek-r1", "owned_by": "vllm", "max_model_len": 65_536}]});
    let local = Provider::local(|router| router.route("/v1/models", get(Json(models))));
    let absent = serve(Router::new());
    let lnk = |line: &str, server: &str| world.lnk(line).env("OLLAMA_HOST", server);
    let model_of = |agent| {
        world
            .lnk("agent config get model --agent")
            .arg(agent)
            .json()
    };

    lnk("agent start --model deepseek/deepseek-r1", &local.url).ok();
    world.send("A private matter").ok();
    assert_has(&local.last().text(), "A private matter");
    assert_eq!(model_of("main"), "local/deepseek/deepseek-r1");

    // Neither the server's absence nor an edit by hand takes it to the cloud.
    let create = "agent create later --harness fake --model deepseek/deepseek-r1-distill";
    lnk(create, &absent).ok();
    assert_eq!(model_of("later"), "local/deepseek/deepseek-r1-distill");
    let file = world.home().join("Link/Agents/later/agent.toml");
    write(
        &file,
        "harness = 'fake'\nmodel = 'deepseek/deepseek-chat'\n",
    );
    lnk(
        "agent start --agent later --model deepseek/deepseek-chat",
        &local.url,
    )
    .fails_with("--model hosted/deepseek/deepseek-chat");
    assert_eq!(cloud.requests().len() + cloud.probes().len(), 0);

    lnk(
        "agent start --model hosted/deepseek/deepseek-r1",
        &local.url,
    )
    .ok();
    lnk("agent restart", &local.url).ok();
    world.send("A public matter").ok();
    assert_has(&cloud.last().text(), "A public matter");
    assert_has(&read(world.path("agent.toml")), "format = 2");
}
