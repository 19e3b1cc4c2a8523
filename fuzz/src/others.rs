//! The smaller parsers. The first part of an input says which: `timestamp`, `text`, `key`, `proxy`,
//! `order`, `mounts`, a platform's name or a lock file's.

// These are private to their crates.
#[path = "../../crates/lsm/src/loader/mounts.rs"]
mod mounts;
#[path = "../../crates/sandbox/src/request.rs"]
mod request;
#[path = "../../crates/custody/src/ssh/wire.rs"]
#[expect(dead_code, reason = "only its readers are wanted")]
mod ssh;

use remit_core::{Binary, Enclave, Lock, Platform, Quote, Time};
use remit_scan::Text;
use serde_json::json;

use crate::world::{from_windows, parts};

pub fn run(input: &[u8]) {
    let [kind, first, second, third, key, time] = parts(input);
    let Ok(kind) = str::from_utf8(kind) else { return };
    match (kind, kind.parse()) {
        ("timestamp", _) => timestamp(first, second),
        ("text", _) => drop(Text::new(first).scan()),
        ("key", _) => {
            let _ = remit_custody::read_public_key(&String::from_utf8_lossy(first));
            drop((ssh::public_key(first), ssh::signature(first)));
        }
        ("proxy", _) => proxy(first),
        ("order", _) => drop(remit_lsm::receive::<remit_lsm::Order>(&mut &*first)),
        ("mounts", _) => mounts(first),
        (_, Ok(platform)) => {
            let given = |part: &[u8]| (!part.is_empty()).then(|| Binary(part.into()));
            let quote = Quote {
                report: Binary(first.into()),
                collateral: given(second),
                signature: given(third),
            };
            if let Some(time) = str::from_utf8(time).ok().and_then(Time::parse) {
                evidence(platform, quote, key, time);
            }
        }
        (name, Err(_)) => lock(name, first),
    }
}

fn proxy(sent: &[u8]) {
    let Some(asked) = request::read(sent).ok().filter(|asked| !asked.is_tunnel) else { return };
    let mut headers = [httparse::EMPTY_HEADER; 300];
    let mut onward = httparse::Request::new(&mut headers);
    assert!(onward.parse(&asked.first).unwrap().is_complete());
    let hosts = onward.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host"));
    let [host] = Vec::from_iter(hosts)[..] else { panic!("there is not one host") };
    let url = url::Url::parse(&format!("http://{}", str::from_utf8(host.value).unwrap())).unwrap();
    let named = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(80));
    assert_eq!(
        named.parse().ok(),
        Some(asked.to),
        "the server is told the host that was decided on"
    );
}

fn mounts(table: &[u8]) {
    let Ok(mounts) = mounts::Mounts::parse(table) else { return };
    for point in mounts.points().take(8) {
        assert!(mounts.layers(point).take(8).all(|place| mounts.any_name(&place).is_some()));
    }
}

fn timestamp(response: &[u8], certificates: &[u8]) {
    let trusted = remit_timestamp::read_certificates(certificates).unwrap_or_default();
    let trusted: Vec<Binary> = trusted.into_iter().map(|(der, _)| der).collect();
    let verify = |data, trusted| remit_timestamp::verify(response, data, None, trusted);
    if verify(b"data", &trusted).is_ok() {
        assert!(verify(b"date", &trusted).is_err() && verify(b"data", &[]).is_err());
    }
}

fn evidence(platform: Platform, quote: Quote, key: &[u8], time: Time) {
    let enclave = Enclave {
        platform,
        measurements: Default::default(),
        accept_tcb: vec!["ConfigurationAndSWHardeningNeeded".into()],
        min_tcb: Default::default(),
        key: remit_enclave::public_key(platform, key).ok(),
        simulated: true,
        valid_for: 60,
    };
    if let Ok(claims) = remit_enclave::verify(&enclave, &quote, time) {
        let is_signed = |bytes: &[u8]| quote.report.0.windows(bytes.len()).any(|own| own == bytes);
        assert!(claims.report_data.is_empty() || is_signed(&claims.report_data));
        assert!(claims.measure_up_to(&enclave).is_err(), "a receipt must pin something");
    }
}

fn lock(name: &str, bytes: &[u8]) {
    let lock = remit_locks::read(name, bytes);
    assert_eq!(serde_json::from_value::<Lock>(json!(lock)).unwrap(), lock);
    // An address may hold a token, and so stays out of the log.
    assert!(!json!(lock.packages).to_string().contains("://"));
    if let Some(saved) = str::from_utf8(bytes).ok().and_then(from_windows) {
        assert!(remit_locks::read(name, saved.as_bytes()).packages.keys().eq(lock.packages.keys()));
    }
}
