//! The OpenAPI document of the edge's own routes, made from the types that their handlers read and write. Model routes
//! and MCP follow their makers' specifications.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema, schema_for};
use serde_json::{Value, json};

use crate::{
    feedback::{Feedback, FeedbackReply},
    lanes::{ExecuteToolReply, ExecuteToolRequest, HistoryQuery, HistoryReply, ToolsReply},
    lookups::{
        CatalogReply, InspectReply, UsageReply,
        probes::{HealthReply, ServiceReply, StatusReply},
    },
    refusal::{DetailError, Shape, TextError},
    tool_routing::{
        ExecuteReply, ExecuteRequest, InvalidRequest, RouteReply, RouteRequest, StreamReply, StreamRequest,
    },
};

pub fn openapi() -> Value {
    let mut api = Api::new();
    api.post::<RouteRequest>("/v1/route", "Pick the tool for an utterance, and run nothing").ok::<RouteReply>();
    api.post::<StreamRequest>("/v1/stream", "Route one partial or final speech transcript").ok::<StreamReply>();
    api.post::<ExecuteRequest>("/v1/execute", "Run a tool by id")
        .runs_tool()
        .ok::<ExecuteReply>()
        .reply::<InvalidRequest>(400, "The request or the arguments are invalid");
    api.post::<ExecuteToolRequest>("/v1/execute_tool", "Run a tool by name").runs_tool().ok::<ExecuteToolReply>();
    api.post::<Feedback>("/v1/feedback", "Rate a recorded turn, or say which tier it needed")
        .reply::<FeedbackReply>(202, "Saved");
    api.get("/v1/tools", "The caller's tools, as OpenAI function declarations").ok::<ToolsReply>();
    api.get("/v1/tool_history", "The caller's recent turns and their tool calls")
        .query::<HistoryQuery>()
        .ok::<HistoryReply>();
    api.get("/v1/catalog", "The providers and models that the caller may use").ok::<CatalogReply>();
    api.get("/v1/usage", "The caller's budget and its own usage").ok::<UsageReply>();
    api.get("/v1/key/inspect", "What the caller's key is allowed").ok::<InspectReply>();
    api.get("/healthz", "200 while the process runs").keyless().ok::<StatusReply>();
    api.get("/health", "The same, with the number of tools").keyless().ok::<HealthReply>();
    api.get("/v1/health", "The same, with the release").keyless().ok::<ServiceReply>();
    api.get("/ready", "Whether the edge can serve")
        .keyless()
        .ok::<StatusReply>()
        .reply::<StatusReply>(503, "Not ready");
    api.document()
}

struct Api {
    /// Two generators, because an `Option` may be left out of a request but is always written in a reply.
    requests: SchemaGenerator,
    replies: SchemaGenerator,
    paths: Value,
}

impl Api {
    fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self { requests: settings.clone().into(), replies: settings.for_serialize().into(), paths: json!({}) }
    }

    fn get(&mut self, path: &str, summary: &str) -> Operation<'_> {
        self.operation("get", path, summary)
    }

    fn post<Request: JsonSchema>(&mut self, path: &str, summary: &str) -> Operation<'_> {
        let body = json!({"required": true, "content": content(self.requests.subschema_for::<Request>())});
        let operation = self.operation("post", path, summary);
        operation.fields["requestBody"] = body;
        operation
    }

    fn operation(&mut self, method: &str, path: &str, summary: &str) -> Operation<'_> {
        let error = match Shape::of_path(path) {
            Shape::Detail => self.replies.subschema_for::<DetailError>(),
            Shape::Text => self.replies.subschema_for::<TextError>(),
            Shape::Vendor(_) | Shape::JsonRpc => json_schema!({"$ref": "#/components/schemas/OpenAiError"}),
        };
        let fields = &mut self.paths[path][method];
        *fields = json!({
            "operationId": path.trim_start_matches('/').replace('/', "_"),
            "summary": summary,
            "responses": {"default": {"description": "Refused or failed", "content": content(error)}},
        });
        Operation { fields, replies: &mut self.replies }
    }

    fn document(mut self) -> Value {
        let mut schemas = self.requests.take_definitions(true);
        schemas.extend(self.replies.take_definitions(true));
        schemas.insert("OpenAiError".into(), openai_error());
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Turnyard edge", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "MIT"}},
            "servers": [{"url": "http://127.0.0.1:18790"}],
            // A config with no policy asks for no key.
            "security": [{"key": []}, {}],
            "paths": self.paths,
            "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}, "schemas": schemas},
        })
    }
}

struct Operation<'a> {
    fields: &'a mut Value,
    replies: &'a mut SchemaGenerator,
}

impl Operation<'_> {
    fn ok<Reply: JsonSchema>(self) -> Self {
        self.reply::<Reply>(200, "Done")
    }

    fn reply<Reply: JsonSchema>(self, status: u16, description: &str) -> Self {
        let content = content(self.replies.subschema_for::<Reply>());
        self.fields["responses"][status.to_string()] = json!({"description": description, "content": content});
        self
    }

    /// Each field of `Query` is an `Option`, whose type is a pair with null second.
    fn query<Query: JsonSchema>(self) -> Self {
        let schema = schema_for!(Query);
        let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        self.fields["parameters"] =
            fields.map(|(name, field)| parameter("query", name, &field["type"][0], &field["description"])).collect();
        self
    }

    fn runs_tool(self) -> Self {
        let header = |name, kind, description| parameter("header", name, &json!(kind), &json!(description));
        self.fields["parameters"] = json!([
            header("Idempotency-Key", "string", "A retry with the same key gets a writer's first result."),
            header("x-turnyard-confirm", "boolean", "The same as `confirm` in the body."),
        ]);
        self
    }

    fn keyless(self) -> Self {
        self.fields["security"] = json!([]);
        self
    }
}

fn content(schema: Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn parameter(place: &str, name: &str, kind: &Value, description: &Value) -> Value {
    json!({"name": name, "in": place, "description": description, "schema": {"type": kind}})
}

/// It has no type here, because `turnyard_wire::Failure` writes it, as for the model routes.
fn openai_error() -> Value {
    let text = json!({"type": "string"});
    let error = json!({
        "type": "object",
        "properties": {"message": text, "type": text, "param": {"type": "null"}, "code": text},
        "required": ["message", "type", "param", "code"],
    });
    json!({"type": "object", "properties": {"error": error}, "required": ["error"]})
}
