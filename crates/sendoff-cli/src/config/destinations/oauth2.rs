//! A webhook's `oauth2` table.

use sendoff_destinations::OAuth2;

use super::keys::{checked, optional, set};
use crate::config::section::Section;
use crate::config::values::unusable;

pub fn read(section: &mut Section) -> Option<OAuth2> {
    const ANY: &str = "https://localhost";
    let new = |url: &str, id: &str, secret: &str| OAuth2::new(url, id, secret).map_err(unusable);
    let url = section.require("token_url", checked(|url| new(url, "i", "s")));
    let id = section.require("client_id", checked(|id| new(ANY, id, "s")));
    let secret = section.require("client_secret", checked(|secret| new(ANY, "i", secret)));
    let scopes = section.list(
        "scopes",
        checked(|scope| new(ANY, "i", "s")?.scopes([scope]).map_err(unusable)),
    );
    let audience = optional(section, "audience");

    let mut client = section.accept("token_url", new(&url?, &id?, &secret?))?;
    if section.has("scopes") {
        let scopes = scopes?;
        set(section, "scopes", &mut client, |it| it.scopes(scopes))?;
    }
    if let Some(audience) = audience? {
        client = client.audience(audience);
    }
    Some(client)
}
