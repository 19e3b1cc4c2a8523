//! Past the sandbox's limits.

use super::*;
use crate::component;

#[test]
fn a_request_to_the_proxy_with_too_large_a_head_is_refused() {
    let site = Site::new(Who::Ordinary);
    site.world.write("work/long", format!("A: {}", "a".repeat(80 << 10)));
    site.world.write("work/many", String::from_iter((0..257).map(|n| format!("A{n}: a\n"))));
    site.grant("");
    for (file, cause) in [("long", "larger than 64 KiB"), ("many", "too many headers")] {
        has(site.sh(&format!("curl -sS -H @{file} http://127.0.0.1:9")).exits(0).out, cause);
    }
    assert!(site.decisions("run:connect").is_empty());
}

#[test]
fn one_connection_too_many_waits_for_a_seat() {
    let site = Site::new(Who::Ordinary);
    site.world.write("work/crowd.py", fs::read(component("crowd.py")).unwrap());
    let script = "python3 crowd.py $http_proxy 256; python3 crowd.py /dev/remit/gate.sock 64";
    site.grant("").sh(script).exits(0);
}

#[test]
fn a_program_of_over_a_gibibyte_cannot_be_pinned() {
    let site = Site::new(Who::Ordinary);
    fs::File::create(site.world.path("large")).unwrap().set_len((1 << 30) + 1).unwrap();
    site.world
        .write("work.toml", "expires = '1h'\n[sandbox]\nexec = [{ path = 'large', pin = true }]");
    let granted = site.unconfined("ulimit -d 262144; remit grant ../work.toml --yes");
    has(granted.exits(2).err, "at most 1 GiB");
}
