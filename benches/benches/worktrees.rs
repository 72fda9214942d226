//! Compares depute's worktrees with the equivalent plain git commands, on 50,000 files.
//!
//! `cargo bench -p depute-benches --bench worktrees`. `FILES` sets the size of the repository,
//! `TASKS` a single task count, and `ROUNDS` the number of rounds, of which the median is reported.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use depute::{Adapters, CheckoutSpec, Config, SessionId, SessionSpec, Work, Workspaces};
use depute_benches::{
    compute_median, create_scratch_directory, generate_random_text, open_handle, read_setting,
    run_chain,
};
use futures::future::join_all;
use tokio::process::Command;
use tokio::sync::Mutex;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The number of worktrees that exist at once.
const CONCURRENT_TASK_COUNT: usize = 4;
const EDITED_FILE_COUNT: usize = 10;
const PHASE_NAMES: [&str; 3] = ["create", "capture", "merge"];

/// The seconds spent in each of [`PHASE_NAMES`].
type PhaseTimes = [f64; 3];

/// One way to run tasks in worktrees.
trait WorktreeDriver {
    /// Commits the user's tree, and returns the commit.
    async fn take_snapshot(&self) -> String;
    /// Creates the worktree of task `index` on the merge of `inputs`, and returns its directory.
    async fn create_worktree(&self, index: usize, snapshot: &str, inputs: &[String]) -> PathBuf;
    /// Commits and removes the worktree of task `index`, and returns its commit.
    async fn capture_worktree(&self, index: usize, snapshot: &str) -> String;
}

struct DeputeDriver {
    workspaces: Arc<dyn Workspaces>,
    repository: PathBuf,
    session: SessionId,
}

impl DeputeDriver {
    fn build_spec(&self, index: usize, snapshot: &str, inputs: &[String]) -> CheckoutSpec {
        let input = Work {
            snapshot: snapshot.to_owned(),
            commits: inputs.to_vec(),
            ..Work::default()
        };
        CheckoutSpec {
            workspace: self.repository.clone(),
            attempt: self.session.to_run_id(index as u32 + 1).to_attempt_id(1),
            task_name: format!("task-{index}"),
            snapshot: Some(snapshot.to_owned()),
            inputs: vec![input],
            has_setup: false,
        }
    }
}

impl WorktreeDriver for DeputeDriver {
    async fn take_snapshot(&self) -> String {
        let snapshot = self.workspaces.take_snapshot(&self.repository).await;
        snapshot.unwrap().unwrap().commit
    }

    async fn create_worktree(&self, index: usize, snapshot: &str, inputs: &[String]) -> PathBuf {
        let spec = self.build_spec(index, snapshot, inputs);
        let checkout = self.workspaces.open_checkout(&spec).await.unwrap();
        checkout.directory
    }

    async fn capture_worktree(&self, index: usize, snapshot: &str) -> String {
        let spec = self.build_spec(index, snapshot, &[]);
        let conflicts = self.workspaces.list_conflicts(spec.attempt).await.unwrap();
        assert!(conflicts.is_empty());

        let halt_signal = Box::pin(std::future::pending());
        let closed = self
            .workspaces
            .close_checkout(&spec, &[], halt_signal)
            .await;
        assert_eq!(closed.error, None);
        closed.work.unwrap().commits.remove(0)
    }
}

struct GitDriver {
    repository: PathBuf,
    /// Makes the names of the branches and the directories unique.
    prefix: String,
    /// Concurrent `git worktree add` and `remove` commands can fail.
    registry_lock: Mutex<()>,
}

impl GitDriver {
    fn get_directory(&self, index: usize) -> PathBuf {
        self.repository
            .with_file_name(format!("{}-{index}", self.prefix))
    }
}

impl WorktreeDriver for GitDriver {
    async fn take_snapshot(&self) -> String {
        let script = "cp -p .git/index ../index; export GIT_INDEX_FILE=$PWD/../index
            git add -A; git commit-tree -p HEAD -m snapshot $(git write-tree)";
        run_script(&self.repository, script).await
    }

    async fn create_worktree(&self, index: usize, snapshot: &str, inputs: &[String]) -> PathBuf {
        let name = format!("{}-{index}", self.prefix);
        let start = inputs.first().map_or(snapshot, String::as_str);
        let guard = self.registry_lock.lock().await;
        let script = format!("git worktree add -q --no-checkout -b {name} ../{name} {start}");
        run_script(&self.repository, &script).await;
        drop(guard);

        let mut script = "git reset -q --hard".to_owned();
        for input in inputs.iter().skip(1) {
            script += &format!("; git merge -q --no-edit {input}");
        }
        run_script(&self.get_directory(index), &script).await;
        self.get_directory(index)
    }

    async fn capture_worktree(&self, index: usize, _snapshot: &str) -> String {
        let directory = self.get_directory(index);
        let script = "git add -A; git commit -qm task; git diff HEAD~ HEAD >/dev/null
            git rev-parse HEAD; rm -rf $PWD";
        let commit = run_script(&directory, script).await;

        let _guard = self.registry_lock.lock().await;
        let script = format!("git worktree remove {}", directory.display());
        run_script(&self.repository, &script).await;
        commit
    }
}

async fn run_script(directory: &Path, script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(directory)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"].map(|name| (name, "bench")))
        .output()
        .await
        .unwrap();

    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}: {stderr}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn format_file_path(index: usize) -> String {
    format!(
        "crate{}/module{}/file{index}",
        index / 1000,
        index / 50 % 20
    )
}

/// Creates a packed repository of 1 kB files, with one uncommitted file.
async fn create_repository(repository: &Path, file_count: usize) {
    for index in 0..file_count {
        let path = repository.join(format_file_path(index));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, generate_random_text(1000)).unwrap();
    }

    let script = "git init -q; git config gc.auto 0; git -c core.bigFileThreshold=1 add .
        git commit -qm files; git repack -adq; echo uncommitted > notes";
    run_script(repository, script).await;
}

fn edit_files(directory: &Path, task_index: usize) {
    for offset in 0..EDITED_FILE_COUNT {
        let path = format_file_path(task_index * EDITED_FILE_COUNT + offset);
        fs::write(directory.join(path), generate_random_text(1000)).unwrap();
    }
    fs::write(directory.join(format!("new{task_index}")), "new").unwrap();
}

/// Runs `task_count` parallel tasks, and then one that depends on them all.
async fn measure_phases(driver: &impl WorktreeDriver, task_count: usize) -> PhaseTimes {
    let mut times = PhaseTimes::default();
    let mut commits = Vec::new();

    let start_time = Instant::now();
    let snapshot = &driver.take_snapshot().await;
    times[0] += start_time.elapsed().as_secs_f64();

    let indexes: Vec<usize> = (0..task_count).collect();
    for batch in indexes.chunks(CONCURRENT_TASK_COUNT) {
        let start_time = Instant::now();
        let create = |index: &usize| driver.create_worktree(*index, snapshot, &[]);
        let directories = join_all(batch.iter().map(create)).await;
        times[0] += start_time.elapsed().as_secs_f64();

        for (index, directory) in batch.iter().zip(directories) {
            edit_files(&directory, *index);
        }

        let start_time = Instant::now();
        let capture = |index: &usize| driver.capture_worktree(*index, snapshot);
        commits.extend(join_all(batch.iter().map(capture)).await);
        times[1] += start_time.elapsed().as_secs_f64();
    }

    let start_time = Instant::now();
    let directory = driver.create_worktree(task_count, snapshot, &commits).await;
    times[2] = start_time.elapsed().as_secs_f64();

    assert!((0..task_count).all(|index| directory.join(format!("new{index}")).exists()));
    edit_files(&directory, task_count);
    driver.capture_worktree(task_count, snapshot).await;
    times
}

async fn compare_with_git(repository: &Path, state_directory: &Path, task_count: usize) {
    let config = Config::from_toml("").unwrap();
    let services = Adapters::new(state_directory).build_services(&config);

    let mut depute_times = Vec::new();
    let mut git_times = Vec::new();
    for round in 0..read_setting("ROUNDS", 3) {
        let depute_driver = DeputeDriver {
            workspaces: services.workspaces.clone(),
            repository: repository.to_owned(),
            session: format!("{:032x}", fastrand::u128(..)).parse().unwrap(),
        };
        let git_driver = GitDriver {
            repository: repository.to_owned(),
            prefix: format!("git-{task_count}-{round}"),
            registry_lock: Mutex::default(),
        };

        // The order alternates, because the file system is slower after many deletions.
        for is_depute in [round % 2 == 0, round % 2 == 1] {
            run_script(repository, "sync").await;
            if is_depute {
                depute_times.push(measure_phases(&depute_driver, task_count).await);
            } else {
                git_times.push(measure_phases(&git_driver, task_count).await);
            }
        }
    }

    let print_row = |name: &str, select_seconds: &dyn Fn(&PhaseTimes) -> f64| {
        let depute_seconds = compute_median(depute_times.iter().map(select_seconds));
        let git_seconds = compute_median(git_times.iter().map(select_seconds));
        let ratio = depute_seconds / git_seconds;
        println!(
            "{task_count:>2} tasks  {name:<8} depute {depute_seconds:>6.2} s  \
             git {git_seconds:>6.2} s  {ratio:.2}x"
        );
    };
    for (index, name) in PHASE_NAMES.iter().enumerate() {
        print_row(name, &|times| times[index]);
    }
    print_row("total", &|times| times.iter().sum());
}

/// Prints the time of a task without a worktree, in `repository` and in an empty directory.
async fn measure_plain_tasks(root: &Path, repository: &Path) {
    let handle = open_handle(&root.join("plain-state"), "http://127.0.0.1:1").await;
    let empty_directory = root.join("empty");
    fs::create_dir(&empty_directory).unwrap();

    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..200 {
        for (workspace, samples) in [repository, &empty_directory].iter().zip(&mut samples) {
            let spec = SessionSpec {
                runtime: "noop".into(),
                model: Some("mock/mock".into()),
                workspace: workspace.to_path_buf(),
                ..SessionSpec::default()
            };
            let start_time = Instant::now();
            run_chain(&handle.session(spec).await.unwrap(), "plain", 1).await;
            samples.push(start_time.elapsed().as_secs_f64() * 1e3);
        }
    }

    let [repository_millis, empty_millis] = samples.map(compute_median);
    println!(
        "no worktree: {repository_millis:.2} ms in the repository, {empty_millis:.2} ms in an \
         empty directory"
    );
    handle.shut_down().await.unwrap();
}

#[tokio::main]
async fn main() {
    let root = create_scratch_directory();
    let repository = root.path().join("repository");
    create_repository(&repository, read_setting("FILES", 50_000)).await;

    measure_plain_tasks(root.path(), &repository).await;
    let task_counts = match read_setting("TASKS", 0) {
        0 => vec![1, 20],
        task_count => vec![task_count],
    };
    for task_count in task_counts {
        compare_with_git(&repository, &root.path().join("state"), task_count).await;
    }
}
