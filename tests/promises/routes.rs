//! The server's routes, their methods, and the fields of their forms.

use serde_json::json;

use crate::dashboard::Served;
use crate::ledger::{self, Names};
use crate::rig::{FIX, Project, id};
use crate::shape::Shapes;

const ROUTER: &str = include_str!("../../report/src/dashboard/server/routes.rs");

/// What stands between each `before` and the next quote.
fn quoted_after<'a>(text: &'a str, before: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(before).skip(1).filter_map(|rest| rest.split('"').next())
}

#[test]
fn the_routes_hold() {
    let project = Project::new();
    let verified = project.harness(FIX, json!({})).run(&[], 0);
    let waiting = project.run(&["--with", "human"], 4);
    let (served, mut names) = (Served::start(&project), Names::new());
    // The router cannot list its paths, so they are read from its source, and each is then asked for its methods.
    for route in quoted_after(ROUTER, ".route(\"").chain(["/signals"]) {
        let path = |run| route.replace("{id}", id(run));
        let refused = served.send(&format!("PATCH {}", path(&verified)), &[&served.bearer()], "");
        assert_eq!(refused.status, 405, "{route}");
        names.extend(
            refused.header("allow").split(',').map(|method| format!("{} {route}", method.trim().to_uppercase())),
        );
        for page in [&verified, &waiting].map(|run| served.get(&path(run))).iter().filter(|page| page.status == 200) {
            let fields = quoted_after(page.body.split("<body").last().unwrap(), " name=\"");
            names.extend(fields.map(|field| format!("the page {route} sends {field}")));
        }
    }
    assert_eq!(ROUTER.matches(".route(").count(), quoted_after(ROUTER, ".route(\"").count() + 1, "a route was missed");
    let mut receipt = Shapes::default();
    receipt.add("POST /signals gives receipt".into(), &serde_json::from_str(&served.deliver("one", "x").body).unwrap());
    names.extend(receipt.names());
    ledger::hold("routes", &names);
}
