//! `turnyard check`, which needs no cluster.

use std::{fs, os::unix::fs::symlink};

use super::{SCRIPTED_GREETER, greeter};
use crate::harness::Setup;

async fn errors(setup: &Setup) -> String {
    setup.cli(&["check", "turnyard.toml"]).await.failed()
}

#[tokio::test]
async fn a_bad_config_is_reported_with_file_line_and_cause() {
    let cases = [
        (
            "[routing]\n\ndefault_modle = 'a/b'",
            "turnyard.toml:3:1: routing.default_modle: unknown key `default_modle`; did you mean `default_model`?",
        ),
        ("\n[tiers.T1]\nmodel = 'a/b'", "turnyard.toml:3:1: tiers.T1.model: unknown model \"a/b\""),
        ("[canary]\nmax_error_rate = 5", "turnyard.toml:2:18: canary.max_error_rate: 5 is out of range"),
        (
            "[routing]\nmode = 'Shadow'",
            "turnyard.toml:2:8: routing.mode: unknown value `Shadow`; did you mean `shadow`?",
        ),
        ("[routing]\n[routing]", "turnyard.toml:2:2: duplicate key"),
        ("[routing]\nmode\u{a0}= 'live'", "no-break space"),
        ("[routing]\nmode = “live”", "curly quotes"),
        ("[canary]\nmax_error_rate = '0.5'", "expected a number"),
        (SCRIPTED_GREETER, "turnyard.toml:4:1: tools.greet.script: cannot read"),
        ("[routing]\nbundle = 'nowhere'", "turnyard.toml:2:1: routing.bundle: cannot read the folder"),
    ];
    for (config, expected) in cases {
        let found = errors(&Setup::new(config)).await;
        assert!(found.contains(expected), "{config} gave {found}");
    }
    assert!(errors(&Setup::empty()).await.contains("cannot read turnyard.toml"));
}

#[tokio::test]
async fn paths_are_relative_to_the_config_and_windows_files_are_read() {
    let setup = Setup::empty().file("etc/greet.sh", "echo {}");
    let windows = format!("\u{feff}{}", SCRIPTED_GREETER.replace('\n', "\r\n"));
    setup.write("etc/utf8.toml", &windows);
    fs::write(setup.path("etc/utf16.toml"), windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    for file in ["etc/utf8.toml", "etc/utf16.toml"] {
        assert!(setup.cli(&["check", file]).await.ok().contains("is valid: 0 models, 1 tool,"));
    }
}

#[tokio::test]
async fn a_bundle_must_be_sound_and_stay_in_its_folder() {
    let setup = Setup::new("[routing]\nbundle = 'ours'").file("ours/manifest.json", "{").file("private.txt", "x");
    assert!(errors(&setup).await.contains("turnyard.toml:2:1: routing.bundle: "));
    symlink(setup.path("private.txt"), setup.path("ours/head.bin")).unwrap();
    assert!(errors(&setup).await.contains("head.bin is a link that leaves the folder"));
}

#[tokio::test]
async fn json_gives_the_verdict_either_way() {
    assert_eq!(Setup::new(greeter("hi")).cli(&["check", "--json"]).await.json()["valid"], true);
    let output = Setup::new("tols = 1\nrouting = 2").cli(&["check", "--json"]).await;
    let verdict: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!((output.code, verdict["errors"].as_array().unwrap().len()), (Some(1), 2));
}

#[tokio::test]
async fn commands_agree_on_the_variable_that_asks_for_json() {
    let setup = Setup::new("").file("tools.json", r#"[{"name": "lamp", "description": "Switch the lamp."}]"#);
    let setup = setup.file("cases.jsonl", r#"{"utterance": "lamp on"}"#).env("TURNYARD_JSON", "1");
    for command in
        ["check", "audit --tools tools.json --minimum 0", "eval tools --tools tools.json --cases cases.jsonl"]
    {
        setup.cli(&command.split(' ').collect::<Vec<_>>()).await.json();
    }
}
