//! Says whether to build what needs Linux, and links a release so that it starts sooner, since a hook is a
//! new process for each call.
//!
//! Each option is used only if a program that is linked with it runs here, so any linker and any C library
//! still build the same program.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Leaves this crate's Linux-only parts out on Linux too, so that `scripts/test-packages` can run the rest.
const ELSEWHERE: &str = "REMIT_BUILD_AS_ELSEWHERE";
/// The functions that a hook runs, as `bench/order` lists them. A name that no longer exists does no harm.
const FUNCTIONS: &str = include_str!("hook-functions.txt");
/// The files of assembly that it runs, whose functions have no sections of their own.
const OBJECTS: [&str; 8] = [
    "crtbegin",
    "bignum_neg_p25519",
    "crt1",
    "sha256-x86_64",
    "sha512-x86_64",
    "p256-x86_64-asm",
    "_n25519",
    "edwards25519_",
];
const OPTIONS: [&str; 2] = [
    // A far smaller table of relocations.
    "-Wl,-z,pack-relative-relocs",
    // One shared library fewer to load.
    "-Wl,--push-state,--whole-archive,-l:libgcc_eh.a,--pop-state",
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hook-functions.txt");
    println!("cargo::rerun-if-env-changed={ELSEWHERE}");
    println!("cargo::rustc-check-cfg=cfg(linux)");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || !variable(ELSEWHERE).is_empty() {
        return Ok(());
    }
    println!("cargo::rustc-cfg=linux");
    if variable("PROFILE") != "release" || variable("TARGET") != variable("HOST") {
        return Ok(());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    let script = folder.join("order.ld");
    fs::write(&script, order())?;
    let (order, mut taken) = (format!("-T{}", script.display()), Vec::new());
    for option in OPTIONS.into_iter().chain([order.as_str()]) {
        taken.push(option);
        match runs_with(&taken, &folder)? {
            true => println!("cargo::rustc-link-arg-bins={option}"),
            false => _ = taken.pop(),
        }
    }
    Ok(())
}

/// Spread over the whole program, what a hook uses would cost a page fault for every few functions.
fn order() -> String {
    let section = |kind: &str, prefixes: &[&str]| {
        let objects = OBJECTS.map(|name| format!("*{name}*.o({kind})\n"));
        let functions = FUNCTIONS.lines().map(|name| {
            let sections = prefixes.iter().map(|prefix| format!("{kind}.{prefix}{name} "));
            format!("*({})\n", String::from_iter(sections))
        });
        let (objects, functions) = (objects.concat(), String::from_iter(functions));
        format!("SECTIONS {{ {kind}.hook : {{\n{objects}{functions}}} }} INSERT BEFORE {kind};\n")
    };
    section(".rodata", &[""]) + &section(".text", &["", "unlikely.", "startup."])
}

fn runs_with(options: &[&str], folder: &Path) -> io::Result<bool> {
    fs::write(folder.join("probe.rs"), "fn main() {}")?;
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let linked = Command::new(variable("RUSTC"))
        .current_dir(folder)
        .arg("probe.rs")
        .args(options.iter().map(|option| format!("-Clink-arg={option}")))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(flags.split_terminator('\x1f'))
        .output()?;
    let runs = || Command::new(folder.join("probe")).output().is_ok_and(|ran| ran.status.success());
    Ok(linked.status.success() && runs())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
