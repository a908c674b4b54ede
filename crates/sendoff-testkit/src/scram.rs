use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

/// A password as PostgreSQL stores it, with one round of hashing. The usual 4,096 make each login
/// of an unoptimised program slow, and add nothing to a random password.
pub(crate) fn secret(password: &str) -> String {
    let salt = fastrand::u128(..).to_be_bytes();
    let salted = sign(
        password.as_bytes(),
        &[&salt[..], &1_u32.to_be_bytes()].concat(),
    );
    let stored_key = Sha256::digest(sign(&salted, b"Client Key"));
    let server_key = sign(&salted, b"Server Key");
    let [salt, stored_key, server_key] =
        [&salt[..], &stored_key, &server_key].map(|part| BASE64_STANDARD.encode(part));
    format!("SCRAM-SHA-256$1:{salt}${stored_key}:{server_key}")
}

fn sign(key: &[u8], text: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("a key of any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}
