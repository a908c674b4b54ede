//! The options in a database server's URL. The driver ignores options that it does not know, which
//! could silently turn TLS off, so only the options listed here are accepted. No error quotes a
//! value.

use std::collections::BTreeMap;

use url::Url;

pub const MODE: &str = "ssl-mode";
pub const CA: &str = "ssl-ca";
const CERTIFICATE: &str = "ssl-cert";
const KEY: &str = "ssl-key";

/// The options that differ between MySQL and PostgreSQL.
pub struct Server {
    /// The driver's name for each option, with the option's aliases.
    options: &'static [(&'static str, &'static [&'static str])],
    /// The driver's name for each [`Mode`](super::tls::Mode), in the enum's order.
    pub modes: [&'static str; 5],
    /// The options that affect the choice of TLS and that an environment variable can also set.
    variables: &'static [(&'static str, &'static str)],
}

pub const MYSQL: Server = Server {
    options: &[
        ("tls-sni-servername", &[]),
        ("socket", &[]),
        ("timezone", &[]),
        ("charset", &["characterEncoding"]),
        ("collation", &[]),
    ],
    modes: [
        "disabled",
        "preferred",
        "required",
        "verify_ca",
        "verify_identity",
    ],
    variables: &[],
};

pub const POSTGRES: Server = Server {
    options: &[
        ("host", &[]),
        ("hostaddr", &[]),
        ("port", &[]),
        ("dbname", &[]),
        ("user", &[]),
        ("password", &[]),
        ("application_name", &[]),
        ("options", &[]),
        ("schema", &[]),
        ("search_path", &["currentSchema"]),
    ],
    modes: ["disable", "prefer", "require", "verify-ca", "verify-full"],
    variables: &[
        (MODE, "PGSSLMODE"),
        (CA, "PGSSLROOTCERT"),
        (CERTIFICATE, "PGSSLCERT"),
        (KEY, "PGSSLKEY"),
        ("hostaddr", "PGHOSTADDR"),
    ],
};

const SHARED: &[(&str, &[&str])] = &[
    (MODE, &[]),
    (CA, &["sslrootcert"]),
    (CERTIFICATE, &[]),
    (KEY, &[]),
    ("statement-cache-capacity", &[]),
];

/// These size another driver's pool or statement cache, so they are safe to ignore.
const IGNORED: &[&str] = &[
    "cachePrepStmts",
    "connection_limit",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "maxPoolSize",
    "minPoolSize",
    "pgbouncer",
    "pool",
    "pool_health_check_period",
    "pool_max_conn_idle_time",
    "pool_max_conn_lifetime",
    "pool_max_conns",
    "pool_min_conns",
    "pool_size",
    "pool_timeout",
    "prepStmtCacheSize",
    "prepStmtCacheSqlLimit",
    "statement_cache_size",
];

/// Option values, keyed by the driver's option names.
pub type Options = BTreeMap<String, String>;

impl Server {
    pub fn read(&self, url: &Url) -> Result<Options, String> {
        let mut options = Options::new();
        for (written, value) in url.query_pairs() {
            if IGNORED.iter().any(|name| names_match(name, &written)) {
                continue;
            }
            let name = self.name_of(&written);
            let name = name.ok_or_else(|| self.unknown(&written))?;
            let before = options.insert(name.to_owned(), value.to_string());
            if before.is_some_and(|before| before != value) {
                return Err(format!("has the option {name} twice; remove one"));
            }
        }
        for (name, variable) in self.variables {
            if let Some(value) = std::env::var(variable).ok().filter(|v| !v.is_empty()) {
                options.entry((*name).to_owned()).or_insert(value);
            }
        }
        // In Prisma, `sslcert` names the server's CA, so a lone certificate is probably that
        // mistake.
        if options.contains_key(CERTIFICATE) != options.contains_key(KEY) {
            return Err(format!(
                "has only one of {CERTIFICATE} and {KEY}; a client's certificate needs both, \
                 and the server's CA goes in {CA}"
            ));
        }
        // The driver always uses utf8mb4, which can represent text from any other character set.
        options.retain(|name, _| name != "charset" && name != "collation");
        choose_schema(&mut options)?;
        Ok(options)
    }

    fn known(&self) -> impl Iterator<Item = &(&'static str, &'static [&'static str])> {
        SHARED.iter().chain(self.options)
    }

    fn name_of<'a>(&self, written: &'a str) -> Option<&'a str> {
        // PostgreSQL's driver also accepts single settings, as in `options[work_mem]`.
        let is_setting = written.starts_with("options[") && written.ends_with(']');
        if is_setting && self.known().any(|(name, _)| *name == "options") {
            return Some(written);
        }
        let is_written = |name: &&str| names_match(name, written);
        self.known()
            .find(|(name, others)| is_written(name) || others.iter().any(is_written))
            .map(|(name, _)| *name)
    }

    fn unknown(&self, written: &str) -> String {
        let lower = written.to_lowercase();
        let remedy = if ["ssl", "tls", "cert"].iter().any(|s| lower.contains(s)) {
            let [off, _, unchecked, _, checked] = self.modes;
            format!(
                "write {MODE}={checked} for TLS with a checked certificate, {MODE}={unchecked} \
                 for TLS without the check, or {MODE}={off}, and name a CA with {CA}=FILE"
            )
        } else {
            let names: Vec<_> = self.known().map(|(name, _)| *name).collect();
            format!("remove it, or use one of {}", names.join(", "))
        };
        format!("has the option {written:?}, which Sendoff does not know; {remedy}")
    }
}

/// Compares names loosely, because drivers spell one option as `ssl-mode`, `ssl_mode`, `sslmode` or
/// `sslMode`.
pub fn names_match(one: &str, other: &str) -> bool {
    let plain = |text: &str| text.replace(['-', '_'], "").to_lowercase();
    plain(one) == plain(other)
}

/// `schema` is one exact name, as in Prisma. `search_path` is a list in SQL syntax.
fn choose_schema(options: &mut Options) -> Result<(), String> {
    const SETTING: &str = "options[search_path]";
    let quoted = |name: String| format!("\"{}\"", name.replace('"', "\"\""));
    let schema = options.remove("schema").map(quoted);
    for path in [schema, options.remove("search_path")]
        .into_iter()
        .flatten()
    {
        if options.insert(SETTING.to_owned(), path).is_some() {
            return Err("names its schema twice; keep either schema or search_path".to_owned());
        }
    }
    Ok(())
}
