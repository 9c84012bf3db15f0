//! The OAuth grants in a CLI's login file, whatever its layout: each is an object with tokens and their times.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use pipe_host::secrets::Secrets;
use serde_json::{Map, Value};

const LONGEST_TOKEN: usize = 16 << 10;
/// The names of fields, in lower case and without underscores.
const ACCESS: [&str; 2] = ["access", "accesstoken"];
const REFRESH: [&str; 2] = ["refresh", "refreshtoken"];
const EXPIRY: [&str; 3] = ["expires", "expiresat", "expirydate"];
/// A smaller time is in seconds.
const MILLISECONDS_FROM: f64 = 1e11;

type Grant = Map<String, Value>;

fn is_one_of(key: &str, names: &[&str]) -> bool {
    names.contains(&key.to_lowercase().replace('_', "").as_str())
}

fn is_token(key: &str) -> bool {
    is_one_of(key, &ACCESS) || is_one_of(key, &REFRESH) || is_one_of(key, &["idtoken"])
}

/// The token of one kind, if the grant has one that could be real.
fn token<'a>(grant: &'a Grant, names: &[&str]) -> Option<&'a str> {
    grant.iter().find(|(key, _)| is_one_of(key, names)).and_then(|(_, value)| plausible(value))
}

fn plausible(value: &Value) -> Option<&str> {
    value
        .as_str()
        .filter(|it| (1..=LONGEST_TOKEN).contains(&it.len()) && it.bytes().all(|byte| byte.is_ascii_graphic()))
}

fn tokens(grant: &Grant) -> [Option<&str>; 2] {
    [token(grant, &ACCESS), token(grant, &REFRESH)]
}

/// As a CLI leaves it whose renewal was refused.
fn is_blank(grant: &Grant) -> bool {
    tokens(grant) == [None; 2]
}

/// Visits each grant, with a name for its place. In a list, that is the server that it is for.
fn visit(login: &mut Value, place: &str, visitor: &mut dyn FnMut(&str, &mut Grant)) {
    match login {
        Value::Object(grant) if grant.keys().any(|key| is_one_of(key, &ACCESS) || is_one_of(key, &REFRESH)) => {
            visitor(place, grant);
        }
        Value::Object(fields) => fields.iter_mut().for_each(|(key, it)| visit(it, &format!("{place}/{key}"), visitor)),
        Value::Array(items) => {
            items.iter_mut().for_each(|it| visit(it, &format!("{place}/{}", it["serverName"]), visitor))
        }
        _ => {}
    }
}

fn grants(login: &Value) -> BTreeMap<String, Grant> {
    let mut found = BTreeMap::new();
    visit(&mut login.clone(), "", &mut |place, grant| drop(found.insert(place.to_owned(), grant.clone())));
    found
}

/// The claims of a token that is a JWT.
fn claims(token: &str) -> Option<Value> {
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    claims.is_object().then_some(claims)
}

fn has_expired(token: &str) -> bool {
    claims(token).and_then(|claims| claims["exp"].as_i64()).is_some_and(|end| end < Timestamp::now().as_second())
}

/// Puts a time in the past, if it lies `within` the future. Tells whether it did lie there.
fn backdate(time: &mut Value, within: Duration) -> bool {
    let (now, Some(end)) = (Timestamp::now().as_second(), time.as_f64()) else { return false };
    let unit = if end < MILLISECONDS_FROM { 1 } else { 1000 };
    let is_due = end / unit as f64 <= now as f64 + within.as_secs_f64();
    if is_due {
        *time = ((now - 60) * unit).min(end as i64).into();
    }
    is_due
}

pub fn access_tokens(login: &Value) -> Vec<String> {
    grants(login).values().filter_map(|grant| token(grant, &ACCESS)).map(String::from).collect()
}

/// Marks as expired each grant that can be renewed and ends `within` a time, unless its access token is to be `left`.
/// Gives their access tokens.
pub fn expire(login: &mut Value, within: Duration, left: &[String]) -> Vec<String> {
    let mut due = Vec::new();
    visit(login, "", &mut |_, grant| {
        let [Some(access), Some(_)] = tokens(grant).map(|token| token.map(String::from)) else { return };
        if left.contains(&access) {
            return;
        }
        if let Some((_, end)) = grant.iter_mut().find(|(key, _)| is_one_of(key, &EXPIRY)) {
            return due.extend(backdate(end, within).then_some(access));
        }
        // Codex reads the time from the token itself, and renews before it would send one that has expired.
        let (Some(mut claims), [head, _, signature]) = (claims(&access), &Vec::from_iter(access.split('.'))[..]) else {
            return;
        };
        if backdate(&mut claims["exp"], within) {
            let expired = format!("{head}.{}.{signature}", URL_SAFE_NO_PAD.encode(claims.to_string()));
            grant
                .iter_mut()
                .filter(|(key, _)| is_one_of(key, &ACCESS))
                .for_each(|(_, token)| *token = expired.as_str().into());
            due.push(access.clone());
        }
    });
    due
}

/// The user's login, with the grants that were renewed in a `copy` which was `given` those that the user still has.
/// It adds no field, as some can name a command, and never puts an empty token in the place of a good one.
pub fn with_renewed(own: &Value, given: &Value, copy: &Value) -> Value {
    let (mut merged, given, renewed) = (own.clone(), grants(given), grants(copy));
    visit(&mut merged, "", &mut |place, own| {
        let (Some(given), Some(new)) = (given.get(place), renewed.get(place)) else { return };
        let loses_one = tokens(given).iter().zip(tokens(new)).any(|(old, new)| old.is_some() && new.is_none());
        // What `expire` wrote is no renewal.
        let is_old = token(new, &REFRESH) == token(given, &REFRESH) && token(new, &ACCESS).is_some_and(has_expired);
        if loses_one || is_old || tokens(new) == tokens(given) || !(is_blank(own) || tokens(own) == tokens(given)) {
            return;
        }
        for (key, value) in own.iter_mut() {
            let fits =
                |new: &&Value| is_token(key) && plausible(new).is_some() || is_one_of(key, &EXPIRY) && new.is_number();
            new.get(key).filter(fits).into_iter().for_each(|new| value.clone_from(new));
        }
    });
    // Codex keeps the time beside the grant.
    if let (true, Some(time), Some(new)) =
        (merged != *own, merged.get_mut("last_refresh"), plausible(&copy["last_refresh"]))
    {
        *time = new.into();
    }
    merged
}

/// `login`, with each blank grant as it was `before`.
pub fn without_blanks(mut login: Value, before: &Value) -> Value {
    let before = grants(before);
    visit(&mut login, "", &mut |place, grant| {
        before.get(place).filter(|_| is_blank(grant)).into_iter().for_each(|good| grant.clone_from(good));
    });
    login
}

/// `login`, less the grants that have one of these access tokens.
pub fn without(mut login: Value, access_tokens: &[String]) -> Value {
    visit(&mut login, "", &mut |_, grant| {
        if token(grant, &ACCESS).is_some_and(|access| access_tokens.iter().any(|listed| listed == access)) {
            grant.clear();
        }
    });
    login
}

pub fn have_same_tokens(one: &Value, other: &Value) -> bool {
    grants(one).values().map(tokens).eq(grants(other).values().map(tokens))
}

pub fn name_secrets(login: &Value, secrets: &mut Secrets) {
    login.as_array().into_iter().flatten().for_each(|item| name_secrets(item, secrets));
    for (key, value) in login.as_object().into_iter().flatten() {
        match value.as_str() {
            Some(token) if is_token(key) || key.to_lowercase().ends_with("key") => secrets.add("login", token),
            _ => name_secrets(value, secrets),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// No grant has the number 0, which stands for a blank one.
    fn login(number: u64) -> Value {
        let token = |kind| if number == 0 { String::new() } else { format!("{kind}-{number}") };
        json!({"oauth": {"accessToken": token("access"), "refreshToken": token("refresh"), "expiresAt": number}})
    }

    #[test]
    fn whatever_each_side_holds_good_tokens_are_never_lost_and_old_ones_never_come_back() {
        for (own, copy) in (0..4).flat_map(|own| (0..4).map(move |copy| (own, copy))) {
            let expected = if own <= 1 && copy > 1 { copy } else { own };
            assert_eq!(with_renewed(&login(own), &login(1), &login(copy)), login(expected), "{own} and {copy}");
        }
        let mut half = login(2);
        half["oauth"]["refreshToken"] = "".into();
        assert_eq!(with_renewed(&login(1), &login(1), &half), login(1));
    }

    #[test]
    fn a_token_that_holds_its_own_time_is_made_to_look_expired_and_never_goes_back_so() {
        let claims = json!({"exp": Timestamp::now().as_second() + 600}).to_string();
        let own = json!({"access_token": format!("a.{}.c", URL_SAFE_NO_PAD.encode(claims)), "refresh_token": "r"});
        let mut copy = own.clone();
        assert!(expire(&mut copy, Duration::from_secs(300), &[]).is_empty() && copy == own);
        assert_eq!(expire(&mut copy, Duration::from_secs(900), &[]), access_tokens(&own));
        assert!(has_expired(&access_tokens(&copy)[0]));
        assert_eq!(with_renewed(&own, &own, &copy), own);
    }

    #[test]
    fn grants_in_a_list_are_told_by_their_server() {
        let entry = |name, number| json!({"serverName": name, "token": login(number)["oauth"]});
        let own = json!([entry("a", 1), entry("b", 2)]);
        assert_eq!(with_renewed(&own, &own, &json!([entry("b", 3)])), json!([entry("a", 1), entry("b", 3)]));
    }
}
