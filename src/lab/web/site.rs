//! Puts the views together, and serves them to the teacher and to the class.

use std::{sync::Arc, time::Duration};

use askama::Template;
use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{Html, Response},
    routing::get,
};
use futures_util::future::OptionFuture;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    assets,
    balancer::Balancer,
    class::Class,
    draw::Lane,
    failures::{self, Failures},
    fleet::{Fleet, Health},
    race::{self, Races},
    role::{Role, Teacher},
    shop::Shop,
    step::Games,
    trouble::failed,
};
use crate::{
    http::{Front, Problem, Tokens},
    lab::scenario::Scenario,
    strategy::Strategy,
};

pub struct Site {
    /// Tells an open page that `up` was started again.
    boot: Uuid,
    fleet: Arc<Fleet>,
    balancer: Arc<Balancer>,
    races: Arc<Races>,
    games: Arc<Games>,
    failures: Arc<Failures>,
    shop: Arc<Shop>,
    /// The student link, and its QR code.
    invitation: Option<Value>,
    closing: CancellationToken,
}

impl Site {
    /// Serves until `stop`, and then ends the games, whose instances may outlive this program.
    pub async fn serve(
        fleet: Fleet,
        listener: TcpListener,
        class: Option<Class>,
        stop: impl Future<Output = ()>,
    ) {
        let site = Arc::new(Self::new(Arc::new(fleet), class.as_ref()));
        let serve = |router, local_only, listener| {
            let client_timeout = Duration::from_secs(30);
            let front = Front { router, local_only, max_connections: 4096, client_timeout };
            front.serve(listener, site.closing.cancelled())
        };
        let tokens = &site.fleet.tokens;
        let whole = site.router(Role::Teacher, tokens.clone());
        let whole = whole.fallback_service(site.balancer.clone().router());
        let teacher = serve(whole, !tokens.any_set(), listener);
        let students = OptionFuture::from(class.map(|class| {
            let refuse = async || Problem::forbidden("the student link opens only the page");
            serve(site.router(Role::Student, class.key).fallback(refuse), false, class.listener)
        }));
        let run = async {
            tokio::select! {
                () = stop => site.closing.cancel(),
                () = site.fleet.follow() => {}
            }
        };
        tokio::join!(teacher, students, run);
        site.games.end_all().await;
    }

    fn new(fleet: Arc<Fleet>, class: Option<&Class>) -> Self {
        let closing = CancellationToken::new();
        let balancer = Balancer::new(fleet.clone(), closing.clone());
        // Held by a race or a scenario. Either would spoil the other's result.
        let floor = Arc::new(tokio::sync::Mutex::new(()));
        Self {
            boot: Uuid::new_v4(),
            races: Races::new(fleet.clone(), floor.clone()),
            games: Games::new(fleet.clone()),
            failures: Failures::new(fleet.clone(), floor),
            shop: Shop::new(balancer.clone(), fleet.tokens.admin()),
            invitation: class
                .map(|class| json!({"link": class.link.as_str(), "svg": class.code_as_svg()})),
            fleet,
            balancer,
            closing,
        }
    }

    /// The page is open to all. Its controls need the admin token of `tokens`.
    fn router(self: &Arc<Self>, role: Role, tokens: Tokens) -> Router {
        let controls = Router::new()
            .route("/status", get(status))
            .route("/class", get(invitation))
            .with_state(self.clone())
            .merge(self.races.clone().router())
            .merge(self.games.clone().router())
            .merge(self.failures.clone().router())
            .merge(self.shop.clone().router())
            .route_layer(middleware::from_fn_with_state(tokens, require_token));
        Router::new()
            .route("/", get(page))
            .with_state(self.clone())
            .route("/web/{file}", get(assets::file))
            .nest("/web/api", controls)
            .layer(middleware::map_response(assets::add_headers))
            .layer(Extension(role))
    }
}

async fn require_token(
    State(tokens): State<Tokens>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    tokens.require_admin(request.headers())?;
    Ok(next.run(request).await)
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    is_teacher: bool,
    has_class: bool,
    needs_token: bool,
    strategies: &'a [&'static Strategy],
    instances: usize,
    /// What a lane looks like before the first race.
    empty_lane: Lane<'a>,
    /// Each scenario, and why it cannot run here. Empty if the servers are not ours.
    scenarios: Vec<(&'static Scenario, Option<String>)>,
}

async fn page(
    State(site): State<Arc<Site>>,
    Extension(role): Extension<Role>,
) -> Result<Html<String>, Problem> {
    let is_teacher = role == Role::Teacher;
    let page = Page {
        is_teacher,
        has_class: is_teacher && site.invitation.is_some(),
        needs_token: is_teacher && site.fleet.tokens.any_set(),
        strategies: &site.fleet.strategies,
        instances: site.fleet.instances().len(),
        empty_lane: Lane { capacity: 100, ..Default::default() },
        scenarios: site.failures.offered(),
    };
    page.render().map(Html).map_err(failed)
}

/// Every open page asks once a second, so this asks no server.
async fn status(State(site): State<Arc<Site>>) -> Json<Value> {
    let instances = site.fleet.instances();
    let count = |health| instances.iter().filter(|instance| instance.health == health).count();
    Json(json!({
        "boot": site.boot,
        "instances": instances.len(),
        "ready": count(Health::Ready),
        "silent": count(Health::Silent),
        "race": site.races.latest_id(),
        "failures": site.failures.status(),
        "hall": site.shop.hall(),
    }))
}

async fn invitation(_: Teacher, State(site): State<Arc<Site>>) -> Result<Json<Value>, Problem> {
    let invitation = site.invitation.clone().map(Json);
    invitation.ok_or_else(|| Problem::not_found("`up` was started without --students"))
}
