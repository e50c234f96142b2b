//! `hermes memory`

use crate::context::Context;
use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) async fn run(_args: Args, context: &Context) -> Outcome {
    context.home()?;
    Err(Failure::new("`hermes memory` is not built yet"))
}
