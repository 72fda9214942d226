//! Creates sessions, adds tasks to them, and cancels their runs.

use std::sync::Arc;

use depute_actors::{Depth, Result, SessionSpec, SessionView, Status, Task};

use super::spec::SpecOverrides;
use super::target::Target;
use crate::daemon::clients::ClientProcess;
use crate::daemon::contexts::{Requester, open_session, open_session_with_keys};
use crate::daemon::state::Daemon;
use crate::error::{build_malformed_error, wrap_error};
use crate::protocol::{CreateSessionRequest, InitialWork, StartResponse, WorkflowRequest};

/// Creates a session, and starts `request.work` in it.
pub async fn create_session(
    daemon: &Daemon,
    client: &ClientProcess,
    request: CreateSessionRequest,
) -> Result<StartResponse> {
    let overrides = SpecOverrides::new(request.name, request.model, request.options)?;
    let context = request.context;
    let handle = daemon.create_handle(&context)?;

    let (session, runs) = match request.work {
        InitialWork::Workflow(WorkflowRequest {
            source,
            no_require_outcome,
        }) => {
            let mut workflow = tokio::task::spawn_blocking(move || source.parse())
                .await
                .map_err(wrap_error("Cannot parse the workflow"))??;
            if no_require_outcome {
                workflow = workflow.accept_unstated_outcomes();
            }

            let spec = overrides.build_spec(workflow.session_spec(), &context);
            workflow.start_with(&handle, spec).await?
        }
        InitialWork::Tasks(tasks) => {
            if tasks.is_empty() {
                return Err(build_malformed_error(
                    "`work.tasks` must contain at least one task",
                ));
            }

            let spec = overrides.build_spec(SessionSpec::default(), &context);
            let session = handle.session(spec).await?;
            let run_ids = session.spawn(tasks).await?;
            (session, run_ids)
        }
        InitialWork::Parent(task) => {
            let spec = overrides.build_spec(SessionSpec::default(), &context);
            let session = handle.session(spec).await?;
            let run_id = session.spawn_parent(*task).await?;
            (session, vec![run_id])
        }
    };

    let session_id = session.id();
    client.retain_session(&daemon.handle, session_id);
    daemon.cache_context(session_id, Arc::new(context));
    Ok(StartResponse { session_id, runs })
}

/// Starts `tasks` in the session that `id_text` belongs to.
pub async fn add_tasks(
    daemon: &Daemon,
    requester: Requester,
    id_text: &str,
    tasks: Vec<Task>,
) -> Result<StartResponse> {
    let session_id = daemon.handle.resolve(id_text).await?.session_id();
    let session = open_session_with_keys(daemon, session_id, requester).await?;
    let runs = session.spawn(tasks).await?;

    Ok(StartResponse { session_id, runs })
}

/// Cancels the run or session `id_text` if its session is running, and returns its view.
pub async fn cancel_target(
    daemon: &Daemon,
    requester: Requester,
    id_text: &str,
) -> Result<SessionView> {
    let target = Target::resolve_id(&daemon.handle, id_text).await?;
    let summary = daemon.handle.get_summary(target.session_id).await?;

    if summary.status == Status::Running {
        let session = open_session(daemon, target.session_id, requester).await?;

        if let Some(run_id) = target.run_id {
            session.cancel(run_id).await?;
        } else {
            session.stop().await?;
        }
    }

    target.load_view(&daemon.handle, Depth::Result).await
}
