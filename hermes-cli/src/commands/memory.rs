//! `hermes memory`

use hermes_core::memory::{NoteEdit, Notebook};
use hermes_core::types::{Scope, Secret, UserId};
use hermes_home::{Home, MemoryChoice};
use serde_json::{Value, json};

use crate::context::Context;
use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    // A global flag is also copied upwards, where `json` is the id of the chat's own flag.
    #[arg(id = "memory_json", long = "json", global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show how full the notes are, and the external provider (the default)
    Status,
    /// Print the notes
    Show(Lists),
    /// Add a note
    Add {
        text: String,
        #[command(flatten)]
        list: List,
    },
    /// Move the note that contains TEXT to the history
    Remove {
        text: String,
        #[command(flatten)]
        list: List,
    },
    /// Search the notes that were replaced, removed or merged away
    History {
        query: Vec<String>,
        #[command(flatten)]
        lists: Lists,
        /// The most to list
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
    /// Bring a note back from the history
    Restore {
        /// As `history` lists it, such as m3 or u1
        id: String,
        /// The guest whose note it is
        #[arg(long)]
        user: Option<String>,
    },
    /// Erase notes with their history
    Reset {
        #[command(flatten)]
        lists: Lists,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Erase a guest's notes, conversations and external memory
    Forget {
        user: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
    /// Choose an external memory provider
    Setup {
        provider: Option<String>,
        /// The address of a server of your own
        #[arg(long)]
        url: Option<String>,
        /// Read the API key from stdin
        #[arg(long)]
        key_stdin: bool,
    },
    /// Send what is waiting for the external provider
    Sync,
    /// Stop using the external provider
    Off,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Target {
    All,
    Memory,
    User,
}

#[derive(clap::Args)]
struct Lists {
    /// Which notes [default: all, or with --user only theirs]
    #[arg(long, value_enum)]
    target: Option<Target>,
    /// A guest, in place of the owner
    #[arg(long)]
    user: Option<String>,
}

impl Lists {
    fn scopes(&self) -> Vec<Scope> {
        let own = own(self.user.as_deref());
        match self.target.or(self.user.as_ref().map(|_| Target::User)).unwrap_or(Target::All) {
            Target::All => vec![Scope::Shared, own],
            Target::Memory => vec![Scope::Shared],
            Target::User => vec![own],
        }
    }
}

#[derive(clap::Args)]
struct List {
    /// Which notes [default: memory, or with --user theirs]
    #[arg(long, value_parser = ["memory", "user"])]
    target: Option<String>,
    /// A guest, in place of the owner
    #[arg(long)]
    user: Option<String>,
}

impl List {
    fn scope(&self) -> Scope {
        let shared = self.target.as_ref().map_or(self.user.is_none(), |target| target == "memory");
        if shared { Scope::Shared } else { own(self.user.as_deref()) }
    }
}

fn own(guest: Option<&str>) -> Scope {
    guest.map_or(Scope::owner(), Scope::user)
}

fn target(scope: &Scope) -> &'static str {
    if *scope == Scope::Shared { "memory" } else { "user" }
}

fn title(scope: &Scope) -> String {
    match scope.user_id() {
        None => "MEMORY.md".into(),
        Some(user) if user.is_owner() => "USER.md".into(),
        Some(user) => format!("USER.md of {user}"),
    }
}

pub(crate) async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let (notebook, as_json) = (home.notebook()?, args.json);
    let done = match args.action.unwrap_or(Action::Status) {
        Action::Status => return status(home, &notebook, as_json).await,
        Action::Show(lists) => return show(&notebook, &lists.scopes(), as_json).await,
        Action::History { query, lists, limit } => {
            return history(&notebook, &lists.scopes(), &query.join(" "), limit, as_json).await;
        }
        Action::Add { text, list } => {
            notebook.edit(&list.scope(), &[NoteEdit::add(text)]).await?;
            format!("Saved in {}.", title(&list.scope()))
        }
        Action::Remove { text, list } => {
            notebook.edit(&list.scope(), &[NoteEdit::remove(text)]).await?;
            "Moved to the history.".into()
        }
        Action::Restore { id, user } => {
            let (scope, number) = match id.split_at_checked(1).map(|(list, n)| (list, n.parse())) {
                Some(("m", Ok(number))) => (Scope::Shared, number),
                Some(("u", Ok(number))) => (own(user.as_deref()), number),
                _ => {
                    return Err(Failure::usage(
                        "give an id from `hermes memory history`, such as m3",
                    ));
                }
            };
            let note = notebook.restore(&scope, number).await?;
            format!("Restored to {}: {}", title(&scope), note.text)
        }
        Action::Reset { lists, yes } => {
            let names = lists.scopes().iter().map(title).collect::<Vec<_>>().join(" and ");
            output::confirm(&format!("Erase {names}, with the history?"), yes)?;
            for scope in lists.scopes() {
                notebook.store().erase(&scope).await?;
            }
            format!("Erased {names}.")
        }
        Action::Forget { user, yes } => {
            output::confirm(&format!("Erase everything about {user}?"), yes)?;
            let found = home.forget_user(&UserId::new(&user)).await?;
            if found {
                format!("Forgot {user}.")
            } else {
                format!("This home had no notes or conversations of {user}.")
            }
        }
        Action::Setup { provider, url, key_stdin } => setup(home, provider, url, key_stdin).await?,
        Action::Sync => {
            let memory = home.external_memory()?;
            let memory = memory
                .ok_or_else(|| Failure::new("no provider is set; run `hermes memory setup`"))?;
            memory.flush().await?;
            format!("{} writes are waiting.", memory.pending().await?)
        }
        Action::Off => {
            home.dir().set_config("memory.provider", "")?;
            "External memory is off. What the provider holds stays there.".into()
        }
    };
    output::done(done, as_json)
}

async fn describe(notebook: &Notebook, scope: &Scope) -> Outcome<Value> {
    let notes = notebook.read(scope).await?;
    notes.warnings.iter().for_each(output::warn);
    Ok(json!({
        "target": target(scope),
        "user": scope.user_id(),
        "chars": notes.chars(),
        "limit": notebook.limit(scope),
        "entries": notes.entries,
    }))
}

fn usage(list: &Value) -> String {
    match (list["chars"].as_u64().unwrap_or(0), list["limit"].as_u64().unwrap_or(0)) {
        (chars, 0) => format!("{chars} characters, turned off"),
        (chars, limit) => format!("{chars}/{limit} characters, {}%", chars * 100 / limit),
    }
}

async fn status(home: &Home, notebook: &Notebook, as_json: bool) -> Outcome {
    let mut scopes = vec![Scope::Shared, Scope::owner()];
    let stored = notebook.store().scopes().await?.into_iter();
    scopes.extend(stored.filter(|scope| scope.user_id().is_some_and(|user| !user.is_owner())));
    let mut lists = Vec::new();
    for scope in &scopes {
        lists.push(describe(notebook, scope).await?);
    }
    let (provider, line) = match home.external_memory() {
        Ok(None) => (Value::Null, "none (`hermes memory setup` adds one)".to_owned()),
        Ok(Some(memory)) => {
            let (name, pending) = (memory.provider().name(), memory.pending().await?);
            (json!({"name": name, "pending": pending}), format!("{name}, {pending} writes waiting"))
        }
        Err(error) => (json!({"error": error.to_string()}), format!("not usable: {error}")),
    };
    if as_json {
        return output::json(&json!({"notes": lists, "provider": provider}));
    }
    let rows = scopes.iter().zip(&lists).map(|(scope, list)| {
        [title(scope), list["entries"].as_array().map_or(0, Vec::len).to_string(), usage(list)]
    });
    output::table(["notes", "entries", "used"], rows);
    output::line(format_args!("\nExternal provider: {line}"));
    Ok(())
}

async fn show(notebook: &Notebook, scopes: &[Scope], as_json: bool) -> Outcome {
    let mut lists = Vec::new();
    for scope in scopes {
        lists.push(describe(notebook, scope).await?);
    }
    if as_json {
        return output::json(&lists);
    }
    for (scope, list) in scopes.iter().zip(&lists) {
        output::line(format_args!("{} ({})", title(scope), usage(list)));
        for entry in list["entries"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            output::line(format_args!("  - {}", entry.replace('\n', "\n    ")));
        }
    }
    Ok(())
}

async fn history(
    notebook: &Notebook,
    scopes: &[Scope],
    query: &str,
    limit: usize,
    as_json: bool,
) -> Outcome {
    let mut found = Vec::new();
    for scope in scopes {
        let id = |number| format!("{}{number}", &target(scope)[..1]);
        found.extend(
            notebook.history(scope, query).await?.into_iter().map(|note| (id(note.id), note)),
        );
    }
    found.sort_by_key(|(_, note)| std::cmp::Reverse(note.at));
    found.truncate(limit);
    if as_json {
        let notes = found.iter().map(|(id, note)| {
            let at = note.at.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs();
            json!({"id": id, "timestamp": at, "reason": note.reason, "text": note.text})
        });
        return output::json(&Value::from_iter(notes));
    }
    if found.is_empty() {
        output::note("Nothing was found in the history.");
        return Ok(());
    }
    let rows =
        found.into_iter().map(|(id, note)| [id, output::time(note.at), note.reason, note.text]);
    output::table(["id", "when", "why", "note"], rows);
    Ok(())
}

async fn setup(
    home: &Home,
    provider: Option<String>,
    mut url: Option<String>,
    key_stdin: bool,
) -> Outcome<String> {
    let offers = Home::memory_providers();
    let names: Vec<_> = offers.iter().map(|offer| offer.name.as_str()).collect();
    let name = match provider {
        Some(name) => name.to_lowercase(),
        None if output::can_prompt() => {
            let choice =
                dialoguer::Select::new().with_prompt("Memory provider").items(&names).default(0);
            names[choice.interact()?].to_owned()
        }
        None => return Err(Failure::usage(format!("name a provider: {}", names.join(", ")))),
    };
    let mut key = String::new();
    if key_stdin {
        key = super::config::read_secret("API key")?;
    } else if output::can_prompt() && offers.iter().any(|it| it.name == name && it.is_service) {
        if url.is_none() {
            let prompt =
                dialoguer::Input::<String>::new().with_prompt("Address (empty to keep it)");
            url = Some(prompt.allow_empty(true).interact_text()?).filter(|url| !url.is_empty());
        }
        let prompt = dialoguer::Password::new().with_prompt("API key (empty to keep it)");
        key = prompt.allow_empty_password(true).interact()?;
    }
    let mut choice = MemoryChoice::new(name.as_str());
    choice.key = Some(key.trim()).filter(|key| !key.is_empty()).map(Secret::new);
    choice.base_url = url;
    home.set_memory_provider(&choice)?;
    if let Err(error) = home.reload()?.try_external_memory().await {
        output::warn(format_args!("it does not answer yet: {error}"));
    }
    Ok(format!("New sessions use {name}."))
}
