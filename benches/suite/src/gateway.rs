//! A gateway's memory as it serves turns, and its CPU once it is left alone.

use std::sync::Arc;
use std::time::Duration;

use hermes_core::async_trait;
use hermes_cron::{JobFiles, JobSpec, Jobs, Scheduler};
use hermes_gateway::{
    Access, Channel, Chat, Gateway, GatewayError, Inbox, Incoming, Outgoing, Sent,
    SqliteGatewayStore,
};
use tokio::sync::{SetOnce, mpsc};

use crate::Outcome;
use crate::corpus::Texts;
use crate::measure::Figures;
use crate::server::Server;
use crate::streams::full_agent;

const USERS: usize = 20;
/// Each user starts a new session after this many turns.
const SESSION_TURNS: usize = 10;

struct Loopback {
    inbox: Arc<SetOnce<Inbox>>,
    replies: mpsc::UnboundedSender<String>,
}

#[async_trait]
impl Channel for Loopback {
    fn name(&self) -> &str {
        "bench"
    }

    async fn listen(&self, inbox: Inbox) -> Result<(), GatewayError> {
        drop(self.inbox.set(inbox));
        std::future::pending().await
    }

    async fn send(&self, message: &Outgoing) -> Result<Sent, GatewayError> {
        drop(self.replies.send(message.text.clone()));
        Ok(Sent::default())
    }
}

/// Samples the memory after each tenth of `turns`, and then idles for `idle`.
pub(crate) async fn serve(turns: usize, idle: Duration, figures: &mut Figures) -> Outcome {
    let (server, home) = (Server::start()?, tempfile::tempdir()?);
    let agent = full_agent(&server, home.path()).await?;
    let jobs = Jobs::new(JobFiles::new(home.path().join("cron")));
    jobs.create(JobSpec::new("every 24h", "Say hello")).await?;
    let scheduler = Scheduler::new(jobs, agent.clone());
    let (inbox, (replies, mut answers)) = (Arc::new(SetOnce::new()), mpsc::unbounded_channel());
    let users: Vec<_> = (0..USERS).map(|user| user.to_string()).collect();
    let gateway = Gateway::builder()
        .store(SqliteGatewayStore::open(home.path().join("gateway.db")).await?)
        .channel(Loopback { inbox: inbox.clone(), replies }, Access::owner("0").with_users(&users))
        .build()?;

    let drive = async {
        let (inbox, mut texts) = (inbox.wait().await, Texts::new(6));
        let rounds = turns.div_ceil(USERS * 10) * 10;
        for round in 1..=rounds {
            let is_last = round % SESSION_TURNS == 0;
            for is_command in [false, true].into_iter().take(1 + usize::from(is_last)) {
                for user in &users {
                    let text = if is_command { "/new".into() } else { texts.words(8).join(" ") };
                    inbox.receive(Incoming::new(Chat::new("bench", user), user, text)).await?;
                }
                for _ in &users {
                    let answer = answers.recv().await.unwrap_or_default();
                    if !is_command && answer != "Done." {
                        return Err(format!("a turn was answered with {answer:?}").into());
                    }
                }
            }
            if round % (rounds / 10) == 0 {
                figures.own_memory()?;
            }
        }
        tokio::time::sleep(idle / 10).await;
        figures.cpu("idle_cpu", tokio::time::sleep(idle)).await;
        Ok(())
    };
    tokio::select! {
        driven = drive => driven,
        ended = gateway.run(agent, std::future::pending()) => Err(format!("{ended:?}").into()),
        _ = scheduler.run(std::future::pending()) => Err("the scheduler stopped".into()),
    }
}
