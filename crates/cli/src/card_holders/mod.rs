//! Who holds each card: NVML's list, set against what `/proc` shows of the processes that have the card open.

mod allocations;
mod attribution;
mod cards;
mod explanation;
mod model;
mod processes;
pub mod text;

use anyhow::{Context, Result, bail};
use attribution::Attribution;
use model::{CardUse, Kind, Survey};
use processes::Processes;
use std::path::{Path, PathBuf};

/// The kernel gives the machine's own pid namespace this fixed number.
const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";

/// A path under `/`. The tests, which cannot make device nodes, set another root with stand-ins.
fn system_path(relative: &str) -> PathBuf {
    std::env::var_os("GPULEAK_TEST_ROOT").map_or("/".into(), PathBuf::from).join(relative)
}

/// The processes that NVML lists on any card.
pub fn listed_pids() -> Vec<u32> {
    let cards = gpuleak_linux::nvml::Nvml::start().map(|nvml| cards::from_nvml(&nvml)).unwrap_or_default();
    cards.iter().flat_map(|card| card.listings()).map(|(pid, _)| pid).collect()
}

/// Finds who holds each card. It only reads, and changes nothing on the machine.
pub fn survey(folder: Option<PathBuf>) -> Result<Survey> {
    let nvml = gpuleak_linux::nvml::Nvml::start();
    let read_cards = || nvml.as_ref().map(cards::from_nvml).unwrap_or_default();
    let before = read_cards();
    let processes = Processes::scan().context("cannot list /proc, which must be mounted")?;
    let mut cards = read_cards();
    // A process that started during the scan must not pass for a dead one.
    for card in &mut cards {
        card.forget_listings(|pid| before.iter().all(|old| !old.lists(pid)) && !processes.is_using_a_card(pid));
    }
    cards::add_unknown_to_nvml(&mut cards, &processes);
    let nvml_fault = nvml.as_ref().err().map(ToString::to_string);
    if cards.is_empty() {
        let fault = nvml_fault.unwrap_or("NVML lists none".into());
        bail!(
            "no NVIDIA GPU can be seen: {fault}. Run this on the machine with the GPU, or in a container that has it"
        );
    }

    let is_on_host = system_path("proc/self/ns/pid").read_link().is_ok_and(|id| id == Path::new(HOST_PID_NAMESPACE));
    let attribution = Attribution::new(&cards, &processes, allocations::Archive::new(folder), is_on_host);
    let uses: Vec<_> = cards.iter().map(|card| CardUse::new(card, attribution.holders_of(card))).collect();

    let mut blind_spots = Vec::new();
    if let Some(fault) = &nvml_fault {
        blind_spots.push(format!("{fault}, so no size is known, nor which of its open cards a process uses."));
    }
    for card in cards.iter().filter(|_| nvml_fault.is_none()) {
        blind_spots.extend(card.blind_spot());
    }
    if uses.iter().flat_map(|card| &card.holders).any(|holder| holder.kind == Kind::Unseen) {
        blind_spots.push(if attribution.are_ids_local {
            "NVML lists memory whose holder cannot be told from here.".into()
        } else {
            "NVML's process ids match nothing in this container. They may be the host's: kill none of them here.".into()
        });
    }
    let next_steps = if blind_spots.is_empty() { Vec::new() } else { next_steps(&processes, is_on_host) };
    Ok(Survey { schema: 1, cards: uses, blind_spots, next_steps })
}

fn next_steps(processes: &Processes, is_on_host: bool) -> Vec<String> {
    let mut steps = vec!["Run this again in a few seconds: a process that is ending takes a while to let go.".into()];
    let closed = processes.all().filter(|process| process.open.is_none()).count();
    if closed > 0 || processes.are_some_hidden() {
        let program = std::env::current_exe().unwrap_or("gpuleak".into());
        steps.push(format!("Some processes' open files cannot be read. To see them: sudo {} ps", program.display()));
    }
    if !is_on_host {
        steps.push("This is a container. Run `gpuleak ps` as root on the host, which sees every container.".into());
    }
    steps.push(
        "If root on the host finds no holder, the driver has the memory. An administrator can stop all that uses \
         the card and run `nvidia-smi --gpu-reset -i INDEX`, which needs no reboot."
            .into(),
    );
    steps
}
