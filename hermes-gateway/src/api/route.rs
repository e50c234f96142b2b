//! One row of the route table: a handler, with all that is known about it.

use axum::response::Response;
use futures::future::BoxFuture;
use http::Method;

use super::Result;
use super::auth::Access;
use super::call::{Call, Input};
use super::openapi::Operation;
use super::reply::Reply;

type Handler = dyn Fn(Call) -> BoxFuture<'static, Result<Response>> + Send + Sync;

pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    pub(super) access: Access,
    /// The request headers that the handler reads, each with its meaning.
    pub(super) headers: Vec<(&'static str, &'static str)>,
    pub(super) describe: fn(&mut Operation<'_>),
    pub(super) handler: Box<Handler>,
}

impl Route {
    /// A route for the owner alone, until it is opened to others.
    pub(super) fn new<I: Input, R: Reply, F>(
        method: Method,
        path: &'static str,
        handler: impl Fn(Call, I) -> F + Copy + Send + Sync + 'static,
        summary: &'static str,
    ) -> Self
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let describe = |operation: &mut Operation<'_>| {
            I::describe(operation);
            R::describe(operation);
        };
        let handler: Box<Handler> = Box::new(move |call| {
            Box::pin(async move {
                let (input, user) = (I::read(&call)?, call.user.clone());
                Ok(handler(call, input).await.map_err(|error| error.shown_to(&user))?.respond())
            })
        });
        let (access, headers) = (Access::Owner, Vec::new());
        Self { method, path, summary, access, headers, describe, handler }
    }

    pub(super) fn reading(mut self, header: &'static str, meaning: &'static str) -> Self {
        self.headers.push((header, meaning));
        self
    }

    /// The names of the placeholders in its path.
    pub(super) fn placeholders(&self) -> impl Iterator<Item = &'static str> {
        self.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'))
    }
}
