//! Finding the cluster, and the credentials for it.

use std::env;
use std::error::Error;

use allot_config::KubernetesPool;
use kube::client::AuthError;
use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::runtime::Handle;

use super::{KubernetesError, kubeconfig};

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) address: String,
    pub(super) namespace: String,
}

/// Blocks on files and on any credential plugin, so it belongs on a runtime's blocking thread.
pub(super) fn connect(keys: &KubernetesPool) -> Result<Connection, KubernetesError> {
    let refused = |error: &(dyn Error + 'static)| KubernetesError::Access(causes(error));
    let mut config = Handle::current().block_on(config(keys)).map_err(|error| refused(&*error))?;
    // Its retries pay no heed to a call's time limit, and would hide the refusal behind that.
    config.default_retry = false;
    // The library takes these with no regard for NO_PROXY, and is built without proxies.
    let mut variables = ["HTTPS_PROXY", "https_proxy"].into_iter().flat_map(env::var);
    config.proxy_url.take_if(|url| variables.any(|text| text.parse().ok().as_ref() == Some(url)));
    if let Some(plugin) = &mut config.auth_info.exec {
        plugin.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    // As in kubectl.
    if config.default_namespace.is_empty() {
        config.default_namespace = "default".to_owned();
    }
    Ok(Connection {
        address: config.cluster_url.to_string().trim_end_matches('/').to_owned(),
        namespace: keys.namespace.as_ref().unwrap_or(&config.default_namespace).clone(),
        client: Client::try_from(config).map_err(|error| refused(&error))?,
    })
}

async fn config(keys: &KubernetesPool) -> Result<Config, Box<dyn Error>> {
    let options = KubeConfigOptions { context: keys.context.clone(), ..Default::default() };
    kubeconfig::check_sizes(keys)?;
    Ok(match (&keys.kubeconfig, &keys.context) {
        (Some(path), _) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
        }
        (None, Some(_)) => Config::from_kubeconfig(&options).await?,
        (None, None) => Config::infer().await?,
    })
}

/// An error and what lies beneath it, each said once.
pub(super) fn causes(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| (*error).source()) {
        // Its own message shows the plugin's variables and output, which may be credentials.
        if let Some(AuthError::AuthExecRun { status, out, .. }) = cause.downcast_ref() {
            let said = String::from_utf8_lossy(&out.stderr);
            return format!("the credential plugin ended with {status}: {}", said.trim());
        }
        // Further lines quote the kubeconfig.
        let message = cause.to_string();
        let message = message.lines().next().unwrap_or_default();
        let message = message.trim_start_matches("ServiceError: ");
        if !text.contains(message) {
            text = if text.is_empty() { message.to_owned() } else { format!("{text}: {message}") };
        }
    }
    text
}
