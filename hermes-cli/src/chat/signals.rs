//! Signals are caught, so that a turn can stop its commands and close its history before the exit.

use std::io;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Signal {
    /// Ctrl-C.
    Interrupt,
    /// The process is asked to end, or has lost its terminal.
    Quit,
}

#[cfg(unix)]
pub(crate) struct Signals {
    caught: [tokio::signal::unix::Signal; 3],
    /// A closing window is signalled by the shell and again by the kernel, which is not insisting.
    has_hung_up: bool,
}

#[cfg(unix)]
impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let caught = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ];
        Ok(Self { caught, has_hung_up: false })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hangup] = &mut self.caught;
        tokio::select! {
            _ = interrupt.recv() => Signal::Interrupt,
            _ = terminate.recv() => Signal::Quit,
            _ = hangup.recv(), if !self.has_hung_up => {
                self.has_hung_up = true;
                Signal::Quit
            }
        }
    }
}

#[cfg(windows)]
pub(crate) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub(crate) async fn next(&mut self) -> Signal {
        self.0.recv().await;
        Signal::Interrupt
    }
}

/// Completes at the first signal from now on, for a server to stop by.
#[cfg(feature = "full")]
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    let mut signals = Signals::catch()?;
    Ok(async move {
        signals.next().await;
    })
}
