//! URLs, passwords and TLS.

use std::fs;
use std::net::TcpListener;

use remit_gate::Database;
use serde_json::json;

use super::Cluster;
use crate::has;
use crate::world::{Ran, World};

#[test]
fn a_url_that_cannot_be_used_says_why_and_never_repeats_its_password() {
    for (url, why) in [
        ("mysql://u:hunter2@db/x", "expected a URL"),
        ("postgres://u:hunter2@/x", "expected a URL"),
        ("postgres://u:a@hunter2@db/x", "more than one @"),
        ("postgres://db/x?user=u&password=a@hunter2", "an @ after a /"),
        ("postgres://u:hunter2@db:port/x", "port"),
        ("postgres://u:hunter2@a,b,c/x?port=1,2", "one for each host"),
        ("postgres://u:hunter2@a,b/x?hostaddr=127.0.0.1", "an address for each host"),
        ("postgres://u:hunter2@db/x?target_session_attrs=standby", "primary or read-write"),
        ("postgres://u:hunter2@db/x?colour=red", "colour"),
        ("postgres://u:hunter2@db/x?sslmode=prefer", "verify-full, require or disable"),
        ("postgres://u:hunter2@db/x?schema=a%22b", "`schema` must be"),
        ("postgres://u:hunter2@db/x?pool_size=0", "from 1 to 1000"),
        ("postgres://u:hunter2@db/x?sslrootcert=ca.pem", "a whole path"),
        ("postgres://u:hunter2@db/x?sslcert=/c.pem", "together with"),
    ] {
        let error = url.parse::<Database>().unwrap_err().to_string();
        assert!(error.contains(why) && !error.contains("hunter2"), "{url}: {error}");
    }
    let saved = "\u{feff}postgresql://u:hunter?2@a,[::1]:6/x?schema=acme&sslmode=require\r\n";
    let shown = saved.parse::<Database>().unwrap().to_string();
    assert_eq!(shown, "postgres://u@a:5432,[::1]:6/x?schema=acme");
    for (url, shown) in [
        ("db/x?port=5433&target_session_attrs=primary", "db:5433/x"),
        ("db:1/x?host=a,b&port=2,3", "a:2,b:3/x"),
        ("/x?host=%2Frun%2Fdb&user=u", "u@%2Frun%2Fdb:5432/x"),
    ] {
        let database: Database = format!("postgres://{url}").parse().unwrap();
        assert_eq!(database.to_string(), format!("postgres://{shown}"));
    }
}

#[test]
fn a_host_that_accepts_and_says_nothing_is_passed_over() {
    let (cluster, frozen) = (Cluster::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = cluster.url().replace('@', &format!("@{},", frozen.local_addr().unwrap()));
    let world =
        World::stored(Some(format!("{url}?connect_timeout=1")), "[[writes]]\ntool = 's:echo'");
    assert_eq!(world.check(&[json!({ "tool": "s:echo" })]), ["allow"]);
}

#[test]
fn where_no_host_will_do_each_ones_cause_is_given() {
    let (cluster, world) = (Cluster::start(), World::empty());
    let url = cluster.url().replace("/postgres", ",%2Fnowhere/absent");
    let error = world.run(&format!("init --no-passphrase --store {url}")).exits(2).err;
    crate::has(
        &error,
        "host 1: database \"absent\" does not exist; the last host: error connecting",
    );
}

#[test]
fn tls_checks_the_servers_certificate_and_name_and_a_plain_user_is_enough() {
    let (cluster, world) = (Cluster::stopped(), World::empty());
    for (name, subject) in [("server", "localhost"), ("stranger", "localhost"), ("client", "gate")]
    {
        let make = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={subject} -keyout {name}.key \
             -out {name}.pem -addext subjectAltName=DNS:{subject} -addext basicConstraints=critical,CA:FALSE"
        );
        Ran::of(cluster.command("openssl").args(make.split_whitespace()), b"").exits(0);
    }
    let rules = "local all admin trust\nhostssl all gate 127.0.0.1/32 scram-sha-256 clientcert=verify-full\n";
    fs::write(cluster.path("data/pg_hba.conf"), rules).unwrap();
    cluster.configure(
        "listen_addresses = '127.0.0.1'\nssl = on\nssl_cert_file = '../server.pem'\nssl_key_file = '../server.key'\nssl_ca_file = '../client.pem'",
    );
    cluster.resume_on_a_port();
    let port = cluster.port.get();
    cluster
        .sql("CREATE ROLE gate LOGIN PASSWORD 'hunter@2'; CREATE SCHEMA remit AUTHORIZATION gate");

    let (file, host) = (|name: &str| cluster.path(name), format!("localhost:{port}"));
    let url = format!(
        "postgres://gate:hunter%402@{host}/postgres?hostaddr=127.0.0.1&sslrootcert={}&sslcert={}&sslkey={}",
        file("server.pem"),
        file("client.pem"),
        file("client.key")
    );
    let init =
        |url: &str| world.feed("init --no-passphrase --store -", format!("{url}\r\n").as_bytes());
    for (wrong, why) in [
        (url.replace("server.pem", "stranger.pem"), "certificate"),
        (url.replace("localhost", "127.0.0.1") + "&sslmode=require", "not valid for name"),
        (url.replace("server.pem", "server.key"), "holds no certificate"),
        (url.replace("%402", "%403"), "password authentication failed"),
        (format!("{url}&sslmode=disable"), "no encryption"),
    ] {
        let error = init(&wrong).exits(2).err;
        assert!(error.contains(why) && !error.contains("hunter"), "{error}");
    }
    assert!(!init(&format!("{url}&channel_binding=require")).exits(0).out.contains("hunter"));
    world.grant("work", "[[writes]]\ntool = 's:echo'");
    assert_eq!(world.check(&[json!({ "tool": "s:echo" })]), ["allow"]);
    assert_eq!(
        world.run("store --json").json()["store"],
        format!("postgres://gate@{host}/postgres")
    );
    assert_eq!(world.audited()["entries"], 3);

    cluster.sql("DROP SCHEMA remit CASCADE");
    has(world.run("receipts").exits(2).err, "holds no log");
}

impl Cluster {
    /// Another program may take the port first.
    fn resume_on_a_port(&self) {
        let comes_up = |_| {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            self.port.set(port);
            self.try_running(self.command("postgres").args(["-D", "data", "-p", &port.to_string()]))
        };
        assert!((0..5).any(comes_up), "{}", self.log());
    }
}
