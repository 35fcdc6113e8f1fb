//! Too many clients, slow clients and clients that leave.

use std::time::Duration;

use boxoffice::{lab::cluster::Cluster, shop::LockKind};
use futures_util::future::join_all;
use hyper::Method;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{sleep, timeout},
};

use crate::support::*;

async fn open(cluster: &Cluster, sent: &str) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", cluster.instances[0].port())).await.unwrap();
    socket.write_all(sent.as_bytes()).await.unwrap();
    socket
}

fn purchase(show: &Show) -> String {
    let head = "Host: localhost\r\nContent-Type: application/json\r\nIdempotency-Key: key";
    let (path, body) = (show.path("/purchases"), r#"{"buyer": "ana"}"#);
    format!("POST {path} HTTP/1.1\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

async fn assert_healthy(show: &Show) {
    for path in ["/healthz", "/readyz"] {
        let fresh = show.api(0).separate(Duration::from_secs(30));
        assert_eq!(fresh.call(Method::GET, path, None).await.unwrap().outcome(), "ok");
    }
}

#[tokio::test]
async fn a_full_queue_sheds_while_health_checks_answer() {
    let cluster = start(plan(1, &["--max-waiting", "8", "--deadline", "30s"])).await;
    let show = Show::new(&cluster, "db-lock", 100).await;
    let guard = hold_lock(&cluster, LockKind::Postgres, &show).await;
    let overload = async {
        until_waiting(show.api(0), 8).await;
        let shed = join_all((0..30).map(|_| show.buy(0, "late", 1))).await;
        assert_eq!(tally(&shed), "30 busy");
        assert_healthy(&show).await;
        guard.release().await.unwrap();
    };
    let (queued, ()) = tokio::join!(join_all((0..8).map(|_| show.buy(0, "early", 1))), overload);
    assert_eq!(tally(&queued), "8 placed");
    assert_eq!(show.counts().await, (92, 0, 8));
}

#[tokio::test]
async fn connections_past_the_limit_get_only_health_checks() {
    let cluster = start(plan(1, &["--max-connections", "4"])).await;
    let show = Show::new(&cluster, "batch", 100).await;
    let idle = join_all((0..6).map(|_| open(&cluster, ""))).await;
    let newcomer = Show { apis: cluster.apis().unwrap(), ..show };
    assert_eq!(newcomer.buy(0, "ana", 1).await.outcome(), "busy");
    assert_healthy(&show).await;
    assert_eq!(show.buy(0, "ben", 1).await.outcome(), "placed", "an earlier client carries on");
    drop(idle);
    assert_eq!(newcomer.buy_patiently(0, "key").await.outcome(), "placed");
}

#[tokio::test]
async fn slow_and_idle_clients_are_cut_off() {
    let cluster = start(plan(1, &["--client-timeout", "1s"])).await;
    let show = Show::new(&cluster, "batch", 100).await;
    let request = purchase(&show);
    let last_words = async |sent: &str| {
        let (mut socket, mut reply) = (open(&cluster, sent).await, String::new());
        timeout(Duration::from_secs(25), socket.read_to_string(&mut reply)).await.unwrap().unwrap();
        reply.lines().next().unwrap_or_default().to_owned()
    };
    let drip = async {
        let mut socket = open(&cluster, "GET /healthz HTTP/1.1\r\nX-Slow: ").await;
        eventually("a head that drips in is cut off", async || {
            sleep(Duration::from_millis(50)).await;
            socket.write_all(b"z").await.is_err()
        })
        .await;
    };
    let sent = ["", &request[..30], &request[..request.len() - 1], &request];
    let (replies, ()) = tokio::join!(join_all(sent.map(last_words)), drip);
    assert_eq!(replies, ["", "", "HTTP/1.1 408 Request Timeout", "HTTP/1.1 201 Created"]);
    assert_eq!(show.counts().await, (99, 0, 1));
}

#[tokio::test]
async fn a_client_that_hangs_up_strands_no_lock_and_no_ticket() {
    let cluster = shared().await;
    for (strategy, resets) in
        safe().into_iter().flat_map(|strategy| [(strategy, false), (strategy, true)])
    {
        let show = Show::new(&cluster, strategy.name, 2).await;
        let mut row = HeldRow::lock(&cluster, &show).await;
        let socket = open(&cluster, &purchase(&show)).await;
        row.until_blocking(1).await;
        if resets {
            socket.set_zero_linger().unwrap();
        }
        drop(socket);
        row.release().await;

        show.until_counts((1, 0, 1)).await;
        assert_eq!(show.buy_with_key(1, "key").await.outcome(), "replayed");
        assert_eq!(show.buy(2, "ben", 1).await.outcome(), "placed");
    }
}
