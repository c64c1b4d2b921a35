//! Records routed turns and takes feedback on them, where the config asks for that.

use std::sync::Arc;

use axum::{Json, Router, body::Body, routing::post};
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use turnyard_backplane::{
    config::Tier,
    now_ms,
    turn_record::{self, Rating, RecordedTurn},
};

use crate::{
    Edge, Refusal, Turn,
    decide::{Facts, Plan},
};

const LONGEST_ID: usize = 128;

/// Needs a `tier`, a `rating` or both.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Feedback {
    /// The turn's `x-request-id`.
    #[schemars(length(min = 1, max = LONGEST_ID))]
    request_id: String,
    /// The tier that the turn should have had. It wins over `rating`.
    tier: Option<Tier>,
    /// What the caller made of the model that answered.
    #[schemars(with = "Option<String>", extend("enum" = [Rating::Good, Rating::TooWeak, Rating::TooStrong, null]))]
    rating: Option<Rating>,
}

#[derive(Serialize, JsonSchema)]
pub struct FeedbackReply {
    /// Always true.
    accepted: bool,
}

pub fn routes() -> Router<Arc<Edge>> {
    Router::new().route("/v1/feedback", post(take))
}

/// Saves in the background: a turn never waits for the record, or fails because of it.
pub fn record(turn: &Turn, facts: &Facts, plan: &Plan) {
    let Some((settings, judged)) = turn.config().routing.record.zip(plan.judged()) else { return };
    let recorded = RecordedTurn {
        caller: turn.caller().clone(),
        request_id: turn.request_id().to_owned(),
        at_ms: now_ms(),
        prompt: facts.rated_text(),
        judged,
        served: plan.shadow_model.is_none().then_some(plan.tier),
    };
    let store = turn.edge().store.clone();
    turn.edge().shutdown.spawn_work(async move {
        if let Err(error) = recorded.save(&*store, settings).await {
            tracing::debug!(%error, "a turn was not recorded");
        }
    });
}

async fn take(turn: Turn, body: Body) -> Result<(StatusCode, Json<FeedbackReply>), Refusal> {
    let Some(settings) = turn.config().routing.record else {
        let message = "Turns are not recorded here; the config needs a [routing.record] table.";
        return Err(Refusal::new(StatusCode::NOT_FOUND, "recording_off", message));
    };
    let invalid = |cause: String| Refusal::new(StatusCode::BAD_REQUEST, "invalid_feedback", cause);
    let Feedback { request_id, tier, rating } = serde_json::from_slice(&turn.read_body(body).await?)
        .map_err(|error| invalid(format!("The feedback cannot be read: {error}.")))?;
    if !(1..=LONGEST_ID).contains(&request_id.len()) || tier.is_none() && rating.is_none() {
        return Err(invalid("Give the turn's x-request-id as `request_id`, and a `tier` or a `rating`.".into()));
    }
    let unavailable =
        |_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", "Feedback cannot be saved now.");
    let feedback = turn_record::Feedback { request_id, tier, rating };
    feedback.save(&*turn.edge().store, turn.caller(), settings).await.map_err(unavailable)?;
    Ok((StatusCode::ACCEPTED, Json(FeedbackReply { accepted: true })))
}
