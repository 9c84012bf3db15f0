//! The public items of the root crate.

use std::path::Path;

use pipe_harness::{Artifact, Brief, Builder, Error, Harness, Run, Status, Verdict};
use quote::ToTokens;
use syn::{Attribute, Fields, ImplItem, Item, Signature, TraitItem, UseTree, Visibility};

use crate::ledger::{self, Names};

fn source(file: &str) -> Vec<Item> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("cli").join(file)).unwrap();
    syn::parse_file(&text).unwrap().items
}

fn text(tokens: &impl ToTokens) -> String {
    let spaced = tokens.to_token_stream().to_string();
    [(" < ", "<"), (" >", ">"), ("& ", "&"), (" ,", ","), (" :: ", "::")]
        .iter()
        .fold(spaced, |text, (loose, tight)| text.replace(loose, tight))
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// Each name that `lib.rs` exports, with the module of `library` that it comes from.
fn exports(tree: &UseTree, module: &str) -> Vec<(String, String)> {
    match tree {
        UseTree::Path(path) => exports(&path.tree, &path.ident.to_string()),
        UseTree::Group(group) => group.items.iter().flat_map(|item| exports(item, module)).collect(),
        UseTree::Name(name) => vec![(module.to_owned(), name.ident.to_string())],
        _ => panic!("export each item under its own name"),
    }
}

/// Less the names of the parameters, which no caller can rely on.
fn signature(signature: &Signature) -> String {
    let parameter = |input: &syn::FnArg| match input {
        syn::FnArg::Receiver(receiver) => text(receiver).trim_start_matches("mut ").to_owned(),
        syn::FnArg::Typed(typed) => text(&typed.ty),
    };
    let parameters = Vec::from_iter(signature.inputs.iter().map(parameter)).join(", ");
    format!("{}{}({parameters}) {}", signature.ident, text(&signature.generics), text(&signature.output))
}

/// A type that can be built or matched in full can gain nothing, so its members are then one name together.
fn members(name: &str, attributes: &[Attribute], members: Vec<String>, is_open: bool) -> Vec<String> {
    let mut names = vec![format!("type {name}")];
    for derive in attributes.iter().filter(|attribute| attribute.path().is_ident("derive")) {
        let traits = derive.meta.require_list().unwrap().tokens.to_string();
        names.extend(traits.split(',').map(|derived| format!("{name} is {}", derived.trim())));
    }
    if is_open || attributes.iter().any(|attribute| attribute.path().is_ident("non_exhaustive")) {
        names.extend(members.iter().map(|member| format!("{name} has {member}")));
    } else {
        names.push(format!("{name} has exactly {}", members.join(", ")));
    }
    names
}

fn describe(name: &str, item: &Item) -> Vec<String> {
    match item {
        Item::Struct(it) if it.ident == name => {
            let public = it.fields.iter().filter(|field| is_public(&field.vis));
            let fields = Vec::from_iter(public.map(|field| format!("{}: {}", text(&field.ident), text(&field.ty))));
            let has_private = fields.len() < it.fields.len();
            members(name, &it.attrs, fields, has_private)
        }
        Item::Enum(it) if it.ident == name => {
            let fields = |fields: &Fields| text(fields);
            let variants = it.variants.iter().map(|variant| format!("{}{}", variant.ident, fields(&variant.fields)));
            members(name, &it.attrs, variants.collect(), false)
        }
        Item::Type(it) if it.ident == name => vec![format!("type {name} = {}", text(&it.ty))],
        Item::Fn(it) if it.sig.ident == name => vec![format!("fn {}", signature(&it.sig))],
        Item::Trait(it) if it.ident == name => {
            let (mut names, mut required) = (Vec::new(), Vec::new());
            for member in &it.items {
                match member {
                    TraitItem::Fn(method) if method.default.is_some() => {
                        names.push(format!("{name}::{}", signature(&method.sig)))
                    }
                    other => required.push(text(other)),
                }
            }
            names.push(format!("trait {name}: {} requires [{}]", text(&it.supertraits), required.join(", ")));
            names
        }
        Item::Impl(it) if text(&it.self_ty).split('<').next() == Some(name) => match &it.trait_ {
            Some((implemented, _)) => vec![format!("{name} is {}", implemented.segments.last().unwrap().ident)],
            None => Vec::from_iter(it.items.iter().filter_map(|member| match member {
                ImplItem::Fn(method) if is_public(&method.vis) => Some(format!("{name}::{}", signature(&method.sig))),
                ImplItem::Const(constant) if is_public(&constant.vis) => Some(format!("{name}::{}", constant.ident)),
                _ => None,
            })),
        },
        _ => Vec::new(),
    }
}

#[test]
fn the_public_items_hold() {
    let mut names = Names::new();
    for item in source("lib.rs") {
        match item {
            Item::Use(export) if is_public(&export.vis) => {
                for (module, name) in exports(&export.tree, "") {
                    let items = source(&format!("library/{module}.rs"));
                    let found = Vec::from_iter(items.iter().flat_map(|item| describe(&name, item)));
                    assert!(!found.is_empty(), "this test cannot yet describe `{name}`");
                    names.extend(found);
                }
            }
            Item::Mod(module) if !is_public(&module.vis) => {}
            other => panic!("lib.rs holds only private modules and exports: {}", text(&other)),
        }
    }
    ledger::hold("library", &names);
}

/// No source shows these traits, and a private field can take them away. It fails by not compiling.
const _: () = {
    const fn crosses_threads<T: Send + Sync + Unpin>() {}
    crosses_threads::<(Harness, Builder, Run, Status, Error, Verdict, Brief<'_>, Artifact<'_>)>();
};
