//! What torchrun, Slurm and MPI tell a process about its place in a job.

const TASK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

/// The rank of a process whose environment has these variables.
pub fn rank_by(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    let number = |name: &str| variable(name)?.trim().parse::<u32>().ok();
    let (task, local) = (TASK_VARIABLES.into_iter().find_map(number), number("LOCAL_RANK"));
    // A local rank never exceeds the global one, so if it exceeds the task's, a launcher in the task made this process.
    let is_own_task = task >= local;
    // Lightning sets only the local rank, which equals the global rank on the first node.
    let is_first_node = number("NODE_RANK").or(task).is_none_or(|node| node == 0);
    number("RANK").or(if is_own_task { task } else { local.filter(|_| is_first_node) })
}

/// The id that a scheduler or launcher has given the job.
pub fn schedulers_job(variable: impl Fn(&str) -> Option<String> + Copy) -> Option<String> {
    let first_of = |names: &[&str]| names.iter().copied().find_map(variable);
    let mpi = || first_of(&["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"]);
    let slurm = || {
        let job = variable("SLURM_JOB_ID")?;
        Some(variable("SLURM_STEP_ID").map_or_else(|| job.clone(), |step| format!("{job}.{step}")))
    };
    // Under mpirun, only the ranks on other nodes are in a Slurm step.
    variable("OMPI_COMM_WORLD_RANK")
        .and_then(|_| mpi())
        .or_else(slurm)
        .or_else(|| first_of(&["PBS_JOBID", "LSB_JOBID"]))
        .or_else(|| variable("TORCHELASTIC_RUN_ID").filter(|id| id != "none"))
        .or_else(mpi)
}

#[cfg(test)]
mod tests {
    use super::{rank_by, schedulers_job};

    fn among(variables: &str) -> impl Fn(&str) -> Option<String> + Copy {
        move |name| variables.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).map(String::from)
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        for (variables, rank) in [
            ("RANK=5 LOCAL_RANK=1 SLURM_PROCID=0", Some(5)),
            ("LOCAL_RANK=1 SLURM_PROCID=9", Some(9)),
            ("LOCAL_RANK=3 SLURM_PROCID=0", Some(3)),
            ("LOCAL_RANK=3 NODE_RANK=1", None),
        ] {
            assert_eq!(rank_by(among(variables)), rank, "{variables}");
        }
    }

    #[test]
    fn all_ranks_of_a_launch_share_a_job() {
        for (variables, job) in [
            ("SLURM_JOB_ID=7 SLURM_STEP_ID=2", Some("7.2")),
            ("SLURM_JOB_ID=7 SLURM_STEP_ID=2 OMPI_COMM_WORLD_RANK=1 PMIX_NAMESPACE=n", Some("n")),
            ("TORCHELASTIC_RUN_ID=none", None),
        ] {
            assert_eq!(schedulers_job(among(variables)).as_deref(), job, "{variables}");
        }
    }
}
