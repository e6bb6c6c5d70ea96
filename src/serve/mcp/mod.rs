//! The MCP server on stdio. It contacts no backend and reads no config until a tool is called.

mod arguments;
mod calls;
mod cap;
mod waiting;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use self::arguments::Request;
use self::calls::Reply;
use self::waiting::Jobs;
use crate::engine::session::Choice;
use crate::report::terminal::printable;
use crate::store::Home;

pub struct Options {
    pub home: Home,
    pub choice: Choice,
    /// Tools stay inside this folder and the configured roots.
    pub working_folder: PathBuf,
    /// How long the client waits for a call.
    pub client_timeout: Duration,
}

struct Server {
    options: Arc<Options>,
    /// DSH shows the model only these, never the server's instructions, so they carry the policy.
    tools: Vec<Tool>,
    jobs: Jobs,
}

/// Serves until the client closes standard input.
pub async fn serve(options: Options) -> Result<()> {
    let tools = serde_json::from_str(include_str!("tools.json"))?;
    let server = Server { jobs: Jobs::new(options.client_timeout), options: options.into(), tools };
    match server.serve(rmcp::transport::stdio()).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        started => Ok(started?.waiting().await.map(drop)?),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let reply = match Request::parse(&call.name, call.arguments.unwrap_or_default()) {
            None => return Err(ErrorData::invalid_params(format!("there is no tool `{}`", call.name), None)),
            Some(Err(error)) => Reply::failure(&error),
            Some(Ok(request)) => {
                let key = format!("{request:?}");
                let job = self.jobs.run(key, |turn| calls::answer(request, self.options.clone(), turn));
                // Dropping the job closes its connection, which stops the model.
                let reply = context.ct.run_until_cancelled(job).await;
                reply.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?
            }
        };
        let content = vec![ContentBlock::text(cap::capped(&self.options.home, printable(&reply.text)))];
        Ok(if reply.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }
            .into())
    }
}
