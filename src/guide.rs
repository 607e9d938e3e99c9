//! The manual: which pool to use, programs to copy, and what you can rely on.
//!
//! If you are new here, read [`choosing`], and then the [recipe](recipes) that is nearest to your problem.

/// Makes a module of a page in `docs`. A page defines its links as files, for those who read it in the repository.
/// These definitions come first, and so win here. A link to a kind that is turned off leads to the list of features.
macro_rules! page {
    ($name:ident) => {
        #[cfg_attr(not(feature = "assets"), doc = "[`AssetCache`]: crate#features")]
        #[cfg_attr(not(feature = "buffers"), doc = "[`BufferPool`]: crate#features")]
        #[cfg_attr(not(feature = "keyed"), doc = "[`KeyedPool`]: crate#features")]
        #[cfg_attr(not(feature = "managed"), doc = "[`ManagedPool`]: crate#features")]
        #[cfg_attr(not(feature = "registry"), doc = "[`Registry`]: crate#features")]
        #[cfg_attr(not(feature = "managed"), doc = "[`Manager`]: crate#features")]
        #[doc = "[`AssetCache`]: crate::AssetCache"]
        #[doc = "[`BufferPool`]: crate::BufferPool"]
        #[doc = "[`EntityPool`]: crate::EntityPool"]
        #[doc = "[`FramePool`]: crate::FramePool"]
        #[doc = "[`Handle`]: crate::Handle"]
        #[doc = "[`KeyedPool`]: crate::KeyedPool"]
        #[doc = "[`ManagedPool`]: crate::ManagedPool"]
        #[doc = "[`Manager`]: crate::Manager"]
        #[doc = "[`Pool`]: crate::Pool"]
        #[doc = "[`Registry`]: crate::Registry"]
        #[doc = "[`Stats`]: crate::Stats"]
        #[doc = "[`avoid_membarrier`]: crate::avoid_membarrier"]
        #[doc = "[glossary]: crate::guide::glossary"]
        #[doc = "[performance]: crate::guide::performance"]
        #[doc = "[recipes]: crate::guide::recipes"]
        #[doc = "[`benches/results.md`]: crate::guide::performance#method"]
        #[doc = ""]
        #[doc = include_str!(concat!("../docs/", stringify!($name), ".md"))]
        pub mod $name {}
    };
}

page!(choosing);
page!(glossary);
page!(guarantees);
page!(migrating);
page!(performance);
// The recipes need these features to pass as tests.
#[cfg(any(
    not(doctest),
    all(
        feature = "assets",
        feature = "buffers",
        feature = "keyed",
        feature = "managed",
        feature = "rayon",
        feature = "registry",
        feature = "serde"
    )
))]
page!(recipes);

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(all(doctest, feature = "buffers", feature = "keyed", feature = "managed"))]
#[doc = include_str!("../tests/compile_fail.md")]
struct CompileFail;
