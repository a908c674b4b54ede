//! Database credentials that change while Sendoff runs.

#![cfg_attr(
    not(any(feature = "mysql", feature = "postgres")),
    allow(dead_code, reason = "only a server has a login")
)]

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use super::Connector;
use crate::db::errors::BAD_LOGIN;

type ProviderError = Box<dyn std::error::Error + Send + Sync>;

const DEFAULT_VALIDITY: Duration = Duration::from_secs(5 * 60);
/// A relay retries a refused login many times a second, which a secret store should not feel.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long a login waits for new credentials if it has old ones to try.
const PATIENCE: Duration = Duration::from_secs(1);
/// Shorter than the time allowed for a first connection, so that the error names the provider.
const TIMEOUT: Duration = Duration::from_secs(8);

/// A password or a token for the database, and optionally the user that it belongs to.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    user: Option<String>,
    password: String,
    validity: Duration,
}

impl Credentials {
    /// Creates credentials for the pool's user, which are reused for five minutes.
    pub fn new(password: impl Into<String>) -> Self {
        Self {
            user: None,
            password: password.into(),
            validity: DEFAULT_VALIDITY,
        }
    }

    /// Logs in as this user, in place of the pool's.
    #[must_use]
    pub fn with_user(mut self, user: impl Into<String>) -> Self {
        self.user = Some(user.into());
        self
    }

    /// Sets how long new connections reuse these credentials. With zero, each connection asks the
    /// provider. Open connections are never closed because of it.
    #[must_use]
    pub fn valid_for(mut self, time: Duration) -> Self {
        self.validity = time;
        self
    }

    #[cfg(any(feature = "mysql", feature = "postgres"))]
    pub(crate) fn apply<O>(
        &self,
        options: O,
        user: fn(O, &str) -> O,
        password: fn(O, &str) -> O,
    ) -> O {
        let options = password(options, &self.password);
        self.user.as_deref().into_iter().fold(options, user)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

/// Supplies the current [`Credentials`] to [`Outbox::with_credentials`](crate::Outbox::with_credentials).
/// A closure that returns a future is a provider.
///
/// Sendoff asks before its first connection, and before a later one if the last credentials are no
/// longer [valid](Credentials::valid_for). If the database refuses a login, Sendoff asks again, at
/// most once a second, and repeats the login with the new credentials. While the provider fails or
/// hangs, the last credentials stay in use.
///
/// ```
/// use sendoff::{Credentials, Outbox};
///
/// # fn f(pool: sqlx::PgPool) {
/// let outbox = Outbox::new(pool).with_credentials(|| async {
///     let password = std::fs::read_to_string("/run/secrets/db")?;
///     Ok(Credentials::new(password.trim_end()))
/// });
/// # }
/// ```
pub trait CredentialsProvider: Send + Sync + 'static {
    /// Returns the current credentials, within eight seconds.
    ///
    /// # Errors
    /// The error's text is logged, so keep secrets out of it.
    fn credentials(&self) -> impl Future<Output = Result<Credentials, ProviderError>> + Send;

    /// Called when the database has accepted a login.
    fn login_accepted(&self) {}

    /// Called when the database has refused a user or a password, and not when it is merely down.
    fn login_refused(&self) {}
}

impl<F, Fut> CredentialsProvider for F
where
    F: Fn() -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Credentials, ProviderError>> + Send,
{
    fn credentials(&self) -> impl Future<Output = Result<Credentials, ProviderError>> + Send {
        self()
    }
}

/// A [`CredentialsProvider`] as a trait object.
trait Provider: Send + Sync {
    fn ask(self: Arc<Self>) -> BoxFuture<'static, Result<Credentials, String>>;
    fn report(&self, was_accepted: bool);
}

impl<P: CredentialsProvider> Provider for P {
    fn ask(self: Arc<Self>) -> BoxFuture<'static, Result<Credentials, String>> {
        async move {
            match timeout(TIMEOUT, self.credentials()).await {
                Ok(answer) => answer.map_err(|error| error.to_string()),
                Err(_) => Err(format!("their provider did not answer within {TIMEOUT:?}")),
            }
        }
        .boxed()
    }

    fn report(&self, was_accepted: bool) {
        match was_accepted {
            true => self.login_accepted(),
            false => self.login_refused(),
        }
    }
}

/// The provider failed, and there are no earlier credentials that the database accepts.
#[derive(Debug)]
pub(crate) struct NoCredentials(String);

impl fmt::Display for NoCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot get current credentials: {}", self.0)
    }
}

impl std::error::Error for NoCredentials {}

/// The credentials that an outbox's connections share. By default they use the pool's.
#[derive(Clone, Default)]
pub struct CredentialsCache(Option<Arc<Cache>>);

struct Cache {
    provider: Arc<dyn Provider>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The last credentials, and when they were asked for.
    last: Option<(Credentials, Instant)>,
    /// Why the last request failed, if it did.
    error: Option<String>,
    /// A request is a task, so that it goes on when the login that began it times out.
    request: Option<(JoinHandle<Result<Credentials, String>>, Instant)>,
    /// When a refusal or an error last caused a request.
    retried_at: Option<Instant>,
}

impl CredentialsCache {
    pub(crate) fn new(provider: impl CredentialsProvider) -> Self {
        Self(Some(Arc::new(Cache {
            provider: Arc::new(provider),
            state: Mutex::default(),
        })))
    }

    /// Connects with the current credentials, and once more if they are refused and have changed.
    pub(crate) async fn log_in<T, F: Future<Output = sqlx::Result<T>>>(
        &self,
        connector: &dyn Connector,
        connect: impl Fn(Option<&Credentials>) -> F,
    ) -> sqlx::Result<T> {
        let Some(cache) = &self.0 else {
            return connect(None).await;
        };
        let (mut credentials, mut is_retry) = (cache.get(None).await?, false);
        loop {
            let error = match connect(Some(&credentials)).await {
                Ok(connection) => {
                    cache.provider.report(true);
                    return Ok(connection);
                }
                Err(error) => error,
            };
            if connector.meaning_of(&error) != Some(BAD_LOGIN) {
                return Err(error);
            }
            cache.provider.report(false);
            if is_retry {
                return Err(error);
            }
            let fresh = cache.get(Some(&credentials)).await?;
            if fresh == credentials {
                return Err(error);
            }
            (credentials, is_retry) = (fresh, true);
        }
    }
}

impl Cache {
    async fn get(&self, refused: Option<&Credentials>) -> sqlx::Result<Credentials> {
        let mut guard = self.state.lock().await;
        let state = &mut *guard;
        let last = state.last.as_ref();
        // Another connection may have replaced the refused credentials already.
        let is_refused = refused.is_some() && refused == last.map(|(last, _)| last);
        let is_valid = last.is_some_and(|(last, at)| at.elapsed() < last.validity);
        let is_retry = is_refused || state.error.is_some();
        let may_ask =
            !is_retry || (state.retried_at).is_none_or(|at| at.elapsed() >= RETRY_INTERVAL);
        if state.request.is_none() && (is_refused || !is_valid) && may_ask {
            let now = Instant::now();
            state.request = Some((tokio::spawn(self.provider.clone().ask()), now));
            state.retried_at = is_retry.then_some(now).or(state.retried_at);
        }
        if let Some((request, asked_at)) = &mut state.request {
            let wait = if last.is_some() {
                PATIENCE
            } else {
                2 * TIMEOUT
            };
            if let Ok(answer) = timeout_at(*asked_at + wait, request).await {
                match answer.unwrap_or_else(|_| Err("their provider panicked".to_owned())) {
                    Ok(fresh) => (state.last, state.error) = (Some((fresh, *asked_at)), None),
                    Err(error) => state.error = Some(error),
                }
                state.request = None;
            }
        }
        match (&state.last, &state.error) {
            (Some((last, _)), error) if !is_refused || error.is_none() => Ok(last.clone()),
            (_, error) => {
                let error = NoCredentials(error.clone().unwrap_or_default());
                Err(sqlx::Error::Configuration(Box::new(error)))
            }
        }
    }
}
