//! The file that `serve` watches.

use super::{SCRIPTED_GREETER, TEAM, greet_script, greeter, greeting};
use crate::harness::{Setup, eventually};

#[tokio::test]
async fn it_is_applied_when_it_or_a_script_changes_and_a_bad_one_changes_nothing() {
    let mut turnyard = Setup::new(SCRIPTED_GREETER).file("greet.sh", greet_script("one")).serve().await;
    turnyard.write("greet.sh", greet_script("two"));
    eventually("the new script runs", async || greeting(&turnyard.edge).await == "two").await;

    turnyard.write("turnyard.toml", "[tols]");
    eventually("the fault is logged", async || turnyard.process.log().contains("turnyard.toml:1:2")).await;
    assert_eq!(greeting(&turnyard.edge).await, "two");

    // A restart with the file as it was last applied does not undo what an operator has applied since.
    turnyard.write("turnyard.toml", SCRIPTED_GREETER);
    turnyard.apply(greeter("three")).await.ok();
    turnyard.restart().await;
    let answer = turnyard.edge.say("greet me").await;
    assert_eq!((answer.content().as_str(), answer.header("x-turnyard-config")), ("three", "3"));
}

#[tokio::test]
async fn an_emptied_file_does_not_open_a_closed_edge() {
    let turnyard = Setup::new(TEAM).serve().await;
    turnyard.write("turnyard.toml", "");
    eventually("the file is refused", async || turnyard.process.log().contains("would let anyone in")).await;
    assert_eq!(turnyard.edge.get("/v1/models").await.status, 401);

    assert!(turnyard.cli(&["apply"]).await.stderr.contains("no longer ask for a key"));
    assert_eq!(turnyard.edge.get("/v1/models").await.status, 200);
}

#[tokio::test]
async fn a_file_that_is_saved_during_a_canary_waits_for_its_end() {
    let mut turnyard = Setup::new(greeter("one")).file("canary.toml", greeter("canary")).serve().await;
    for (word, restarts) in [("two", false), ("three", true)] {
        turnyard.cli(&["apply", "canary.toml", "--canary", "10"]).await.ok();
        let before = turnyard.process.log().len();
        turnyard.write("turnyard.toml", greeter(word));
        eventually("the wait is logged", async || turnyard.process.log()[before..].contains("the file waits")).await;
        if restarts {
            turnyard.restart().await;
        }
        turnyard.cli(&["rollback"]).await.ok();
        eventually("the file is live", async || greeting(&turnyard.edge).await == word).await;
    }
}

#[tokio::test]
async fn saving_the_canary_promotes_it_and_saving_the_earlier_file_goes_back() {
    let turnyard = Setup::new(greeter("one")).file("two.toml", greeter("two")).serve().await;
    turnyard.cli(&["apply", "two.toml", "--canary", "10"]).await.ok();
    for (word, headline) in [("two", "Version 2 is live"), ("one", "Version 3 is live")] {
        turnyard.write("turnyard.toml", greeter(word));
        eventually(headline, async || turnyard.cli(&["status"]).await.ok().starts_with(headline)).await;
    }
}
