//! The REST API. Routes and their OpenAPI description come from one registration.

mod access;
mod changes;
mod csv;
mod events;
mod extract;
mod follow_ups;
mod jobs;
mod json;
mod openapi;
mod order_lists;
mod orders;
mod page;
mod problem;
mod seats;
mod server;
mod status;
pub mod stepping;

use std::sync::Arc;

use axum::{Router, http::HeaderValue, middleware::map_response};
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::{Config, SwaggerUi};

pub use access::Tokens;
pub use changes::{Changes, Feeds};
pub use extract::{Body, MAX_BODY, MAX_EVENT_BODY, Params, read_body};
pub use page::Page;
pub use problem::Problem;
pub use seats::{SeatRow, SeatRows};
pub use server::{Front, bind};
pub use status::StrategyInfo;

use crate::{jobs::Job, store::Store, strategy::Sales};

pub struct App {
    pub sales: Sales,
    pub feeds: Feeds,
    pub tokens: Tokens,
    pub instance: HeaderValue,
    pub jobs: Vec<Job>,
    pub stepped: stepping::SteppedBuyers,
}

impl App {
    fn store(&self) -> &Store {
        &self.sales.shop.backends.store
    }
}

type Shared = Arc<App>;

pub fn router(app: App) -> Router {
    let (mut router, api) = OpenApiRouter::with_openapi(openapi::heading())
        .routes(routes!(events::create, events::list))
        .routes(routes!(events::get, events::change, events::delete))
        .routes(routes!(seats::get))
        .routes(routes!(orders::purchase))
        .routes(routes!(orders::hold))
        .routes(routes!(orders::join_waitlist))
        .routes(routes!(order_lists::list))
        .routes(routes!(order_lists::get, follow_ups::amend))
        .routes(routes!(follow_ups::confirm))
        .routes(routes!(follow_ups::cancel))
        .routes(routes!(changes::list))
        .routes(routes!(events::audit))
        .routes(routes!(jobs::list))
        .routes(routes!(jobs::place))
        .routes(routes!(status::strategies))
        .routes(routes!(status::metrics))
        .routes(routes!(status::healthz))
        .routes(routes!(status::readyz))
        .split_for_parts();

    if app.sales.lab {
        router = router.merge(stepping::router());
    }
    // The validator would send this API's address to an outside service.
    let docs = SwaggerUi::new("/docs")
        .external_url_unchecked("/openapi.json", openapi::finish(api, &app))
        .config(Config::default().validator_url("none"));
    let docs = Router::from(docs).layer(map_response(problem::explain_missing_file));
    router
        .merge(docs)
        .fallback(problem::no_such_route)
        .method_not_allowed_fallback(problem::wrong_method)
        .with_state(Arc::new(app))
}
