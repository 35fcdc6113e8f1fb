//! Starting ZooKeeper servers. They have no admin port, and sessions may last from half a second
//! to a minute.

use std::{fs, time::Duration};

use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{
    home::Home,
    process::{Process, Recipe, clean_command},
    programs,
};

impl Process {
    /// One server on its own.
    pub async fn zookeeper() -> anyhow::Result<Self> {
        launch("ZooKeeper".into(), Home::new()?, "ZooKeeperServerMain", "").await
    }
}

/// `settings` are further lines for its configuration.
pub(super) async fn launch(
    name: String,
    home: Home,
    main_class: &'static str,
    settings: &str,
) -> anyhow::Result<Process> {
    let (java, class_path) = programs::zookeeper()?;
    let (folder, port) = (home.folder.path().to_owned(), home.port);
    let config = format!(
        "tickTime=250\nmaxSessionTimeout=60000\ndataDir=./data\nmaxClientCnxns=0\n\
         clientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\n{settings}"
    );
    fs::write(folder.join("zoo.cfg"), config)?;
    let recipe = Recipe {
        name,
        url: format!("127.0.0.1:{port}"),
        command: Box::new(move || {
            let mut command = clean_command(&java);
            command.current_dir(&folder);
            // These make it start quickly, and leave nothing in /tmp.
            command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]);
            command.args(["-Xmx256m", "-cp", &class_path]);
            command.arg(format!("org.apache.zookeeper.server.{main_class}")).arg("./zoo.cfg");
            Ok(command)
        }),
        answers: |address| Box::pin(async move { mode(&address).await.is_some() }),
        crash: Signal::SIGKILL,
        stop: Signal::SIGKILL,
    };
    Process::launch(home, recipe).await
}

/// `leader`, `follower` or `standalone`, by the server's own account. `None` if it is not serving.
pub(super) async fn mode(address: &str) -> Option<String> {
    let mut status = String::new();
    let ask = async {
        let mut server = TcpStream::connect(address).await?;
        server.write_all(b"srvr").await?;
        server.read_to_string(&mut status).await
    };
    timeout(Duration::from_secs(1), ask).await.ok()?.ok()?;
    status.lines().find_map(|line| line.strip_prefix("Mode: ")).map(String::from)
}
