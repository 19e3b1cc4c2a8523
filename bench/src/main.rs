//! remit beside its peers and its floors. Only ratios within one run mean anything.

mod audit;
mod cold;
mod decide;
mod durable;
mod growth;
mod hook;
mod mcp;
mod peers;
mod postgres;
mod race;
mod run;
mod scan;
mod size;
mod stop;
mod workload;

use std::path::PathBuf;

use anyhow::{Result, bail};

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [remit, server, folder, only @ ..] = arguments.as_slice() else {
        bail!("usage: remit-bench REMIT SERVER-EVERYTHING SCRATCH-FOLDER [ROWS]...; see bench/run");
    };
    let rows: [(&str, &dyn Fn() -> Result<()>); 13] = [
        ("decide", &|| decide::run(folder)),
        ("cold", &|| cold::run(folder)),
        ("durable", &|| durable::run(folder)),
        ("postgres", &|| postgres::run(folder)),
        ("mcp", &|| mcp::run(folder, remit, server)),
        ("hook", &|| hook::run(folder, remit)),
        ("run", &|| run::run(folder, remit)),
        ("stop", &|| stop::run(folder, remit)),
        ("scan", &scan::run),
        ("size", &|| size::run(folder)),
        ("audit", &|| audit::run(folder, remit)),
        ("growth", &|| growth::run(folder, remit)),
        ("memory", &|| mcp::footprint(folder, remit, server)),
    ];
    let names = rows.map(|(name, _)| name);
    if let Some(unknown) = only.iter().find(|chosen| names.iter().all(|name| *chosen != *name)) {
        bail!("{} is not one of {}", unknown.display(), names.join(", "));
    }
    println!("| Measure | remit | Beside it | Ratio | Target | |\n|---|---|---|---|---|---|");
    let is_wanted = |name: &str| only.is_empty() || only.iter().any(|chosen| chosen == name);
    rows.iter().filter(|(name, _)| is_wanted(name)).try_for_each(|(_, run)| run())
}
