//! `hermes api`

use hermes_home::api::{Api, Token, Tokens};
use serde_json::{Value, json};

use crate::context::Context;
use crate::failure::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make, list and revoke tokens that reach one user's data
    #[command(subcommand, alias = "tokens")]
    Token(TokenCommand),
    /// Print the OpenAPI document
    Openapi,
}

#[derive(clap::Subcommand)]
enum TokenCommand {
    /// Make a token and print it, this once
    #[command(alias = "add")]
    Create {
        /// The guest whose it is. Tokens with one name share their sessions and notes
        user: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the tokens, without their secrets
    #[command(alias = "ls")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a token at once. Its user's data stays
    Revoke {
        /// The id that `list` shows
        id: String,
    },
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let Command::Token(command) = args.command else { return output::json(Api::openapi()) };
    let home = context.home()?;
    let tokens = Tokens::new(home.gateway_store().await?);
    match command {
        TokenCommand::Create { user, json } => {
            let (token, secret) = tokens.create(&user).await?;
            if json {
                let mut record = record(&token);
                record["token"] = secret.expose().into();
                return output::json(&record);
            }
            output::line(secret.expose());
            output::note(format_args!(
                "Token {} is {user}'s. It will not be shown again.",
                token.id
            ));
            if !home.api_is_enabled()? {
                output::note("To serve the API, set API_SERVER_KEY and run `hermes gateway run`.");
            }
        }
        TokenCommand::List { json: true } => {
            output::json(&tokens.list().await?.iter().map(record).collect::<Vec<_>>())?;
        }
        TokenCommand::List { json: false } => match tokens.list().await? {
            all if all.is_empty() => {
                output::note("No tokens. `hermes api token create USER` makes one.")
            }
            all => output::table(
                ["id", "user", "created"],
                all.into_iter().map(|token| [token.id, token.user, output::time(token.created_at)]),
            ),
        },
        TokenCommand::Revoke { id } => {
            let token = tokens.revoke(&id).await?;
            output::line(format_args!("Revoked {}'s token {}.", token.user, token.id));
        }
    }
    Ok(())
}

fn record(token: &Token) -> Value {
    let created_at = jiff::Timestamp::try_from(token.created_at).unwrap_or_default();
    json!({"id": token.id, "user": token.user, "created_at": created_at})
}
