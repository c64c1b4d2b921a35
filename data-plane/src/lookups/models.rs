//! The models that a key can use, in OpenAI's and Anthropic's shapes.

use axum::{Json, extract::Path};
use serde_json::{Value, json};

use super::offer::{Offer, offers};
use crate::{
    Refusal, Turn,
    endpoint::{AUTO, AUTO_ALIAS},
    upstream::not_found,
};

pub async fn models(turn: Turn) -> Json<Value> {
    let (anthropic, rows) = rows(&turn);
    let id = |row: Option<&Value>| row.map(|row| row["id"].clone());
    Json(if anthropic {
        json!({"data": rows, "first_id": id(rows.first()), "last_id": id(rows.last()), "has_more": false})
    } else {
        json!({"object": "list", "data": rows})
    })
}

pub async fn model(turn: Turn, Path(id): Path<String>) -> Result<Json<Value>, Refusal> {
    rows(&turn).1.into_iter().find(|row| row["id"] == id).map(Json).ok_or_else(|| not_found(&id, []))
}

fn rows(turn: &Turn) -> (bool, Vec<Value>) {
    let offers = offers(turn, &[AUTO, AUTO_ALIAS]);
    if turn.headers().contains_key("anthropic-version") {
        (true, offers.iter().filter(|offer| offer.serves_messages).map(Offer::for_anthropic).collect())
    } else {
        (false, offers.iter().map(|offer| offer.for_openai(turnyard_backplane::now_ms() / 1000)).collect())
    }
}

impl Offer<'_> {
    fn for_openai(&self, created: i64) -> Value {
        json!({
            "id": self.id,
            "object": "model",
            "created": created,
            "owned_by": if self.id == AUTO_ALIAS { AUTO_ALIAS } else { self.provider },
            "display_name": self.id,
            "capabilities": self.capabilities(),
        })
    }

    fn for_anthropic(&self) -> Value {
        json!({
            "id": self.id,
            "type": "model",
            "display_name": self.id,
            "created_at": "1970-01-01T00:00:00Z",
            "capabilities": null,
            "max_input_tokens": self.settings.context_window,
            "max_tokens": self.settings.max_output,
        })
    }
}
