//! PostgreSQL as somebody else has set it up, and shares it.

use std::fs;
use std::io::Read;
use std::net::TcpListener;

use serde_json::json;

use super::Cluster;
use crate::has;
use crate::wire::{Wire, eventually};
use crate::world::{REMIT, World};

const ECHO: &str = "[[writes]]\ntool = 's:echo'";
const PRIVATE: &str = "private-7f3a9c1e";
const ERASE: &str = "erase --principal owner --yes";

fn with_something_private(cluster: &Cluster) -> World {
    let world = World::stored(Some(cluster.url()), ECHO);
    let call = json!({ "tool": "s:echo", "arguments": { "text": PRIVATE } });
    assert_eq!(world.check(&[call]), ["allow"]);
    assert!(is_on_disk(cluster));
    world
}

fn is_on_disk(cluster: &Cluster) -> bool {
    let file = cluster.sql("CHECKPOINT; SELECT pg_relation_filepath('entries')");
    String::from_utf8_lossy(&fs::read(cluster.path(&format!("data/{file}"))).unwrap())
        .contains(PRIVATE)
}

#[test]
fn an_erasure_is_not_done_while_an_older_transaction_keeps_the_rows() {
    let cluster = Cluster::start();
    let world = with_something_private(&cluster);
    let mut other = Wire::to(cluster.command("psql").args(["-XqAt", &cluster.url()]));
    other.send("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'begun';");
    assert_eq!(other.line(), "begun");
    has(world.run(ERASE).exits(2).err, "an older transaction");
    other.close();
    has(world.run(ERASE).exits(0).err, "Finished the erasure");
    assert!(!is_on_disk(&cluster));
    world.audited();
}

#[test]
fn an_erasure_is_not_done_by_a_user_who_may_not_rewrite_the_tables() {
    let cluster = Cluster::start();
    let world = with_something_private(&cluster);
    cluster.sql(
        "CREATE ROLE gate LOGIN; GRANT USAGE ON SCHEMA remit TO gate;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA remit TO gate",
    );
    world.run(&format!("store use {}", cluster.url().replace("admin@", "gate@"))).exits(0);
    has(world.run(ERASE).exits(2).err, "does not own the tables");
    world.run(&format!("store use {}", cluster.url())).exits(0);
    world.run(ERASE).exits(0);
    assert!(!is_on_disk(&cluster));
}

#[test]
fn the_planners_statistics_keep_no_sample_of_a_record() {
    let cluster = Cluster::start();
    let _world = with_something_private(&cluster);
    let samples = cluster.sql("ANALYZE; SELECT * FROM pg_stats WHERE schemaname = 'remit'");
    has(&samples, "entries|idx");
    assert!(!samples.contains(PRIVATE), "{samples}");
}

#[test]
fn a_database_that_cannot_hold_every_character_is_refused_at_once() {
    let cluster = Cluster::start();
    let url = |encoding: &str| {
        cluster.sql(&format!(
            "CREATE DATABASE {encoding} ENCODING {encoding} LOCALE_PROVIDER libc TEMPLATE template0"
        ));
        format!("{}{encoding}", cluster.url().strip_suffix("postgres").unwrap())
    };
    let init = World::empty().run(&format!("init --no-passphrase --store {}", url("latin1")));
    has(init.exits(2).err, "its encoding is LATIN1");

    let world = World::stored(Some(url("sql_ascii")), ECHO);
    assert_eq!(
        world.check(&[json!({ "tool": "s:echo", "arguments": { "a": "é 語" } })]),
        ["allow"]
    );
    world.audited();
}

#[test]
fn a_roles_limit_on_statements_holds_for_calls_and_not_for_work_on_the_whole_log() {
    let cluster = Cluster::start();
    let world = World::stored(Some(cluster.url()), &format!("{ECHO}\nmax_calls = 9"));
    cluster.sql(
        "ALTER ROLE admin SET statement_timeout = '1min';
         ALTER TABLE spent ADD timeout TEXT DEFAULT current_setting('statement_timeout')",
    );
    assert_eq!(world.check(&[json!({ "tool": "s:echo" })]), ["allow"]);
    assert_eq!(cluster.sql("UPDATE spent SET charge = '[]' RETURNING timeout"), "1min");
    world.run("store rebuild").exits(0);
    assert_eq!(cluster.sql("SELECT timeout FROM spent"), "0");
}

/// Servers take that from version 17, and Debian 12's is older.
#[test]
fn direct_tls_names_the_protocol() {
    let (world, listener) = (World::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    let url = format!("postgres://gate@{address}/remit?sslmode=require&sslnegotiation=direct");
    let _init = Wire::to(world.command(REMIT).args(["init", "--no-passphrase", "--store", &url]));
    let (mut stream, mut head) = (listener.accept().unwrap().0, [0; 5]);
    stream.read_exact(&mut head).unwrap();
    let mut hello = vec![0; u16::from_be_bytes([head[3], head[4]]).into()];
    stream.read_exact(&mut hello).unwrap();
    has(String::from_utf8_lossy(&hello), "\x0apostgresql");
}

#[test]
fn an_erasure_is_not_done_while_a_setting_keeps_the_rows() {
    let cluster = Cluster::start();
    let world = with_something_private(&cluster);
    // From version 16 there is no such setting, and nothing to keep them.
    let has_it =
        cluster.sql("SELECT 1 FROM pg_settings WHERE name = 'vacuum_defer_cleanup_age'") == "1";
    if has_it {
        cluster.reload("vacuum_defer_cleanup_age", "10000");
        has(world.run(ERASE).exits(2).err, "vacuum_defer_cleanup_age");
        cluster.reload("vacuum_defer_cleanup_age", "0");
    }
    world.run(ERASE).exits(0);
    assert!(!is_on_disk(&cluster));
}

#[test]
fn no_setting_and_no_reload_weakens_a_commit() {
    let cluster = Cluster::start();
    let world = World::stored(Some(cluster.url()), ECHO);
    cluster
        .sql("ALTER TABLE entries ADD syncing TEXT DEFAULT current_setting('synchronous_commit')");
    for (at_first, kept) in [("on", "on"), ("local", "on"), ("remote_apply", "remote_apply")] {
        cluster.reload("synchronous_commit", at_first);
        let mut checker = Wire::to(world.command(REMIT).args(["check", "-r", "work"]));
        for _ in 0..2 {
            assert_eq!(checker.ask(json!({ "tool": "s:echo" }))["decision"], "allow");
            assert_eq!(cluster.sql("SELECT syncing FROM entries ORDER BY idx DESC LIMIT 1"), kept);
            cluster.reload("synchronous_commit", "off");
        }
    }
}

#[test]
fn pgbouncer_works_in_session_mode_and_is_named_in_transaction_mode() {
    let cluster = Cluster::start();
    let (world, folder) = (World::stored(Some(cluster.url()), ECHO), cluster.path(""));
    let server = format!("host={folder} dbname=postgres user=admin");
    let settings = format!(
        "[databases]\nsession = {server}\ntransaction = {server} pool_mode=transaction\n\
         [pgbouncer]\nunix_socket_dir = {folder}\nauth_type = any\nserver_reset_query_always = 1\n"
    );
    fs::write(cluster.path("pooler.ini"), settings).unwrap();
    let mut shell = cluster.command("sh");
    let mut pooler =
        Wire::to(shell.args(["-c", "PATH=$PATH:/usr/sbin; exec pgbouncer pooler.ini 2>&1"]));
    while !pooler.line().contains("process up") {}
    let pooled = |mode| cluster.url().replace("5432/postgres", &format!("6432/{mode}"));
    has(world.run(&format!("store use {}", pooled("transaction"))).exits(2).err, "session mode");
    world.run(&format!("store use {}", pooled("session"))).exits(0);
    assert_eq!(world.check(&[json!({ "tool": "s:echo" })]), ["allow"]);
    world.audited();
}

impl Cluster {
    fn reload(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'; SELECT pg_reload_conf()"));
        eventually("it has reloaded", || self.sql(&format!("SHOW {name}")) == value);
    }
}
