//! What a new user meets: the example configs, the manual's links, help, the published schemas and `doctor`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::harness::*;

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { files(&path, extension) } else { vec![path] };
    paths.flat_map(within).filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn pages() -> Vec<PathBuf> {
    [files(&project_path("docs"), "md"), vec![project_path("README.md")]].concat()
}

#[tokio::test]
async fn every_example_config_passes_check_with_no_warning() {
    let configs =
        ["examples", "deploy", "tests/conformance"].map(|folder| files(&project_path(folder), "toml")).concat();
    assert!(configs.len() >= 4, "{configs:?}");
    for config in configs {
        let checked = Setup::empty().cli(&["check", config.to_str().unwrap()]).await;
        assert_eq!((checked.code, checked.stderr.as_str()), (Some(0), ""), "{}", config.display());
    }
}

#[test]
fn every_config_in_the_manual_uses_real_keys() {
    let mut blocks = 0;
    for page in pages() {
        for block in fs::read_to_string(&page).unwrap().split("```toml\n").skip(1) {
            let parsed = turnyard_backplane::config::Config::parse(block.split("```").next().unwrap());
            assert!(parsed.is_ok(), "{}: {}", page.display(), parsed.unwrap_err());
            blocks += 1;
        }
    }
    assert!(blocks >= 10);
}

#[test]
fn every_link_in_the_manual_leads_to_a_file() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            let found = link.starts_with("https://") || page.parent().unwrap().join(link).exists();
            assert!(found, "{} links to {link}", page.display());
        }
    }
}

#[tokio::test]
async fn the_published_schemas_are_what_the_code_generates() {
    for (document, file) in [("config", "docs/turnyard.schema.json"), ("openapi", "docs/openapi.json")] {
        let generated = Setup::empty().cli(&["schema", document]).await.ok();
        let published = fs::read_to_string(project_path(file)).unwrap();
        assert!(generated == published, "run: cargo run -- schema {document} > {file}");
    }
}

#[tokio::test]
async fn every_command_has_help_with_an_example_and_completes() {
    let setup = Setup::empty();
    let (help, completions) = (setup.cli(&["--help"]).await.ok(), setup.cli(&["completions", "bash"]).await.ok());
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.contains(&"serve") && commands.contains(&"doctor"), "{commands:?}");
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        assert!(setup.cli(&[command, "--help"]).await.ok().contains("Example"), "{command} has no example");
        assert!(completions.contains(&format!("turnyard,{command})")), "{command} does not complete");
    }
}

#[tokio::test]
async fn doctor_tells_what_works_from_what_does_not() {
    let provider = Provider::start(|request| {
        let known = request.path == "/v1/models" && request.header("authorization") == "Bearer sk-right-key";
        Reply::json(if known { 200 } else { 401 }, json!({}))
    })
    .await;
    let (url, weather, nowhere) = (&provider.url, project_path("examples/mcp/weather.py"), free_address());
    let setup = Setup::new(format!(
        "[providers]\n\
         good = {{ base_url = '{url}/v1', api_key = '${{RIGHT}}' }}\n\
         refused = {{ base_url = '{url}/v1', api_key = '${{WRONG}}' }}\n\
         unset = {{ base_url = '{url}/v1', api_key = '${{NO_SUCH_KEY}}' }}\n\
         dead = {{ base_url = 'http://{nowhere}/v1' }}\n\
         [mcp_servers]\n\
         weather = {{ command = [{:?}, {weather:?}] }}\n\
         gone = {{ url = 'http://{nowhere}/mcp' }}\n",
        python()
    ));
    let setup = setup.env("RIGHT", "sk-right-key").env("WRONG", "sk-wrong-key");
    let (redis, nats) = (Service::redis(&setup, &[]).await, Service::nats(&setup, &[]).await);
    let (redis_url, nats_url) = (format!("redis://{}", redis.address), format!("nats://{}", nats.address));

    let output = setup.cli(&["doctor", "--json", "--redis", &redis_url, "--nats", &nats_url]).await;
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    for (check, state, detail) in [
        ("provider good", "ok", ""),
        ("provider refused", "failed", "api_key"),
        ("provider unset", "failed", "NO_SUCH_KEY"),
        ("provider dead", "failed", "base_url"),
        ("mcp weather", "ok", "tool"),
        ("mcp gone", "failed", ""),
        ("redis", "ok", ""),
        ("nats", "ok", ""),
        ("onnx runtime", "ok", "ONNX Runtime"),
        ("encoder", "warning", "lexically"),
    ] {
        let found = report["checks"].as_array().unwrap().iter().find(|found| found["check"] == check).unwrap();
        assert!(found["state"] == state && found["detail"].as_str().unwrap().contains(detail), "{found}");
    }
    assert!(!output.stdout.contains("sk-wrong-key") && output.failed().contains("4 checks failed"));

    assert!(Setup::empty().cli(&["doctor"]).await.ok().contains("TURNYARD_BASE_URL"));
    let down = Setup::empty().cli(&["doctor", "--redis", &format!("redis://{nowhere}")]).await;
    assert!(down.stdout.contains("check --redis") && down.code == Some(1), "{down:?}");
}
