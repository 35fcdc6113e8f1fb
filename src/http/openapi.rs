//! The parts of the OpenAPI description that no single route states.

use axum::http::StatusCode;
use serde_json::{Value, json};
use utoipa::{
    PartialSchema,
    openapi::{
        Content, Info, OpenApi, Paths, Ref, ResponseBuilder,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use super::{App, Problem, problem::MEDIA_TYPE};
use crate::strategy;

pub fn heading() -> OpenApi {
    let mut info = Info::new("boxoffice", env!("CARGO_PKG_VERSION"));
    info.description = Some(
        "Sells tickets without overselling. A 2xx for a write means that Postgres has committed \
         it, durably. The strategies and tokens shown here are those of this instance."
            .into(),
    );
    OpenApi::new(info, Paths::new())
}

pub fn finish(mut api: OpenApi, app: &App) -> Value {
    let components = api.components.get_or_insert_default();
    for token in ["admin", "sales"] {
        components
            .add_security_scheme(token, SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    }
    describe_common_errors(&mut api);
    let mut api = json!(api);
    fit_to_instance(&mut api, app);
    api
}

/// Offers only what this instance accepts, and asks for no token where none is set.
fn fit_to_instance(api: &mut Value, app: &App) {
    let usable =
        strategy::ALL.iter().filter(|strategy| app.sales.check_available(strategy).is_ok());
    let names: Vec<Value> = usable.map(|strategy| strategy.name.into()).collect();
    let schemas = &mut api["components"]["schemas"];
    schemas["EventChange"]["properties"]["strategy"]["enum"] = json!(names);
    schemas["NewEvent"]["properties"]["strategy"]["enum"] =
        json!([&names[..], &[Value::Null]].concat());

    for operation in members(&mut api["paths"]).flat_map(members).filter_map(Value::as_object_mut) {
        if !app.tokens.any_set() {
            operation.shift_remove("security");
        }
        if let Some(Value::Array(parameters)) = operation.get_mut("parameters") {
            parameters.retain(|parameter| app.sales.lab || parameter["name"] != "strategy");
            if let Some(choice) =
                parameters.iter_mut().find(|parameter| parameter["name"] == "strategy")
            {
                choice["schema"]["enum"] = json!(names);
            }
        }
    }
}

fn members(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|object| object.values_mut())
}

/// Adds the errors that follow from an operation's shape.
fn describe_common_errors(api: &mut OpenApi) {
    api.components.get_or_insert_default().schemas.insert("Problem".into(), Problem::schema());
    for (path, item) in &mut api.paths.paths {
        for operation in
            [&mut item.get, &mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten()
        {
            let (has_body, is_guarded) =
                (operation.request_body.is_some(), operation.security.is_some());
            let responses = &mut operation.responses.responses;
            let common = [
                ("400", true, "`invalid_request`: the request cannot be parsed"),
                ("401", is_guarded, "`unauthorized`: the token is missing or wrong"),
                (
                    "403",
                    true,
                    "`forbidden`: the token does not open this route, or the request is from another site",
                ),
                ("404", path.contains('{'), "`not_found`"),
                ("408", has_body, "`invalid_request`: the body took too long to arrive"),
                ("413", has_body, "`invalid_request`: the body is too large"),
                ("415", has_body, "`invalid_request`: the body is not application/json"),
                (
                    "422",
                    true,
                    "`invalid_request`, `idempotency_mismatch` or `strategy_unavailable`",
                ),
                (
                    "503",
                    true,
                    "`busy` or `unavailable`: nothing changed. `outcome_unknown`: it may have been \
                     done. Send it again only if the answer has `Retry-After`.",
                ),
            ];
            let own = responses.get("409").map(|own| json!(own)["description"].take());
            let own = own.as_ref().and_then(Value::as_str).map(|text| ("409", true, text));
            let all = common.into_iter().chain(own).filter(|(_, applies, _)| *applies);
            for (status, _, description) in all {
                let mut body = Content::new(Some(Ref::from_schema_name("Problem")));
                body.example = example(status, description);
                let response = ResponseBuilder::new().description(description);
                responses.insert(status.into(), response.content(MEDIA_TYPE, body).build().into());
            }
        }
    }
}

/// An error with this status, and the first code that its description names.
fn example(status: &str, description: &str) -> Option<Value> {
    let (status, code) = (status.parse::<StatusCode>().ok()?, description.split('`').nth(1)?);
    let (title, detail) = (status.canonical_reason(), "the cause, in words");
    Some(json!({"title": title, "status": status.as_u16(), "code": code, "detail": detail}))
}
