//! The text that explains each card holder's kind.

use super::model::Kind;
use super::processes::{Process, Processes};
use gpuleak_report::words::count;

pub fn spaced(pids: &[u32]) -> String {
    pids.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")
}

pub fn of_holder(kind: Kind, members: &[&Process], listed_pid: Option<u32>) -> String {
    let head = members[0];
    let mut text = match (kind, listed_pid) {
        (Kind::Orphan, Some(parent)) => {
            format!("Forked from process {parent}, which is dead. Its memory stays until every such fork has ended.")
        }
        (Kind::Orphan, None) => "Forked from a CUDA program that is dead, and has its card open.".into(),
        (Kind::Zombie, _) => format!(
            "Its main thread has ended. It is alive in {}, which may still be working.",
            count(head.live_threads.len() as u64, "other thread")
        ),
        (Kind::Stopped, _) => {
            format!(
                "Stopped, as by Ctrl-Z, so a plain kill has no effect yet. To let it go on: kill -CONT {}.",
                head.pid
            )
        }
        (Kind::Open, _) => return "It has the card open, but NVML lists none of this card's memory for it.".into(),
        _ if head.state == 't' => "Alive, and paused by a debugger or tracer.".into(),
        _ => "Alive and working.".into(),
    };
    if listed_pid.is_none() {
        text += " How much of this card it holds, if any, cannot be seen.";
    }
    if kind == Kind::Orphan && (listed_pid.is_none() || members.iter().any(|member| member.state == 'R')) {
        text += " It is alive, and may be working on the CPU.";
    }
    if kind != Kind::Running && members.iter().any(|member| member.live_threads.contains(&'D')) {
        text += " A thread is waiting inside the kernel (state D), and no signal acts until that wait ends.";
    }
    text
}

pub fn of_unseen(pid: u32, processes: &Processes, are_ids_local: bool) -> String {
    if !are_ids_local || pid == 0 {
        return "No process in this container is known to own it. It may be another container's, or the host's.".into();
    }
    if processes.is_hidden(pid) {
        return format!("Process {pid} is alive, but /proc hides it from this user.");
    }
    let fate = if processes.get(pid).is_some() { "does not have the card open" } else { "is gone" };
    let suspects: Vec<_> =
        processes.all().filter(|process| process.open.is_none() && process.was_led_by(pid)).collect();
    let pids: Vec<_> = suspects.iter().map(|process| process.pid).collect();
    match suspects.first().and_then(|process| process.user()) {
        Some(user) => format!(
            "Process {pid} {fate}. It left processes whose open files cannot be read: {} (user {user}).",
            spaced(&pids)
        ),
        None => format!("Process {pid} {fate}, and no process that can be seen is known to keep its memory."),
    }
}
