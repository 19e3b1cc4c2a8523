//! Timing candidates against each other on a machine whose speed drifts.

use std::time::{Duration, Instant};

use anyhow::Result;

const ROUNDS: usize = 101;
const WARM_UP: usize = 10;

/// Does a batch of work, checks every result, and says how many operations that was.
pub type Candidate<'a> = &'a mut dyn FnMut() -> Result<usize>;

/// Each candidate's median microseconds for one operation, over short batches taken in turns.
pub fn race<const N: usize>(mut candidates: [Candidate<'_>; N]) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..WARM_UP + ROUNDS {
        for (candidate, samples) in candidates.iter_mut().zip(&mut samples) {
            let start = Instant::now();
            let operations = candidate()?;
            let micros = start.elapsed().as_secs_f64() * 1e6 / operations as f64;
            samples.extend((round >= WARM_UP).then_some(micros));
        }
    }
    Ok(samples.map(median))
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn repeat(times: usize, mut operation: impl FnMut() -> Result<()>) -> Result<usize> {
    (0..times).try_for_each(|_| operation()).map(|()| times)
}

pub enum Target {
    FasterBy(f64),
    AtMost(f64),
    None,
}

/// Prints one row of the table.
pub fn row(measure: &str, ours: f64, (peer, theirs): (&str, f64), target: Target) {
    let (ratio, goal, met) = match target {
        Target::None if theirs / ours >= 10.0 => {
            (format!("{:.0}× faster", theirs / ours), String::new(), true)
        }
        Target::None => (format!("{:.2}× the time", ours / theirs), String::new(), true),
        Target::FasterBy(times) => (
            format!("{:.1}× faster", theirs / ours),
            format!("{times}× faster"),
            theirs / ours >= times,
        ),
        Target::AtMost(times) => (
            format!("{:.2}× the time", ours / theirs),
            format!("at most {times}×"),
            ours / theirs <= times,
        ),
    };
    let time = |micros: f64| format!("{micros:.*} µs", if micros < 10.0 { 2 } else { 0 });
    println!(
        "| {measure} | {} | {peer}: {} | {ratio} | {goal} | {} |",
        time(ours),
        time(theirs),
        if goal.is_empty() {
            ""
        } else if met {
            "met"
        } else {
            "missed"
        }
    );
}

/// Prints a row for something that must never take longer than a limit.
pub fn slowest(measure: &str, times: &[Duration], limit: Duration) {
    let slowest = times.iter().max().copied().unwrap_or(Duration::MAX);
    let verdict = if slowest <= limit { "met" } else { "missed" };
    let (count, slowest, limit) = (times.len(), slowest.as_millis(), limit.as_millis());
    println!(
        "| {measure}, the slowest of {count} | {slowest} ms | | | within {limit} ms | {verdict} |"
    );
}

/// Prints a row for a process's resident memory, given in units of 1,024 bytes.
pub fn memory(measure: &str, kilobytes: f64, under_megabytes: f64) {
    let megabytes = kilobytes * 1024.0 / 1e6;
    let verdict = if megabytes < under_megabytes { "met" } else { "missed" };
    println!("| {measure} | {megabytes:.1} MB | | | under {under_megabytes} MB | {verdict} |");
}

/// Prints a row for memory that should not have grown.
pub fn flat(measure: &str, kilobytes: f64, (earlier, before): (&str, f64)) {
    let (ratio, megabytes) = (kilobytes / before, |kilobytes: f64| kilobytes * 1024.0 / 1e6);
    let (now, then) = (megabytes(kilobytes), megabytes(before));
    let verdict = if ratio <= 1.2 { "met" } else { "missed" };
    println!(
        "| {measure} | {now:.1} MB | {earlier}: {then:.1} MB | {ratio:.2}× the memory | at most 1.2× | {verdict} |"
    );
}
