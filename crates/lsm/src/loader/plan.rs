//! The protections of a run that has the LSM and nothing else.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;

use anyhow::Result;
use remit_core::{Gap, Protections};
use remit_gate::{Held, hash_program};
use remit_sandbox::{Layout, Terms, Wishes};

pub(crate) fn protections(held: &Held, home: &Path, folder: &Path) -> Result<Protections> {
    let mut layout = Layout::draw(&Wishes {
        terms: Terms::of(&held.chain, &held.policy),
        secrets: vec![std::path::absolute(home)?],
        own: std::env::current_exe()?,
        // Nothing is built from this layout, so the socket is never made.
        hatch: "/dev/remit/gate".as_ref(),
        folder,
        lsm: true,
    })?;
    let mut connect = Vec::new();
    let endpoints = held.chain.sandboxes().flat_map(|sandbox| &sandbox.connect);
    for to in endpoints.filter(|to| held.chain.lists(to)) {
        let addresses: Vec<IpAddr> = match to.address() {
            Some(address) => vec![address],
            None if to.is_loopback() => {
                vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            }
            None => {
                layout.admit(Gap::Unreachable(to.clone()));
                continue;
            }
        };
        connect.extend(addresses.into_iter().map(|address| SocketAddr::new(address, to.port())));
    }
    let pinned = held.chain.sandboxes().flat_map(|sandbox| sandbox.pins.keys());
    let hashed = |path: &String| Some((path.clone(), hash_program(path.as_ref()).ok()?));
    Ok(Protections { pins: pinned.filter_map(hashed).collect(), ..layout.lsm_alone(connect) })
}
