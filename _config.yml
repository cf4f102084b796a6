title: Bayesian regression, worked through
author: The bdalib authors
copyright: "2027"
only_build_toc_files: false
exclude_patterns: [.venv] # or Sphinx lists its files, for seconds

execute:
  execute_notebooks: cache
  timeout: 600
  # Readers write their answers in these, so the build shows them without running them.
  exclude_patterns: ["exercises/*.md"]

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

html:
  favicon: _static/favicon.svg

bibtex_bibfiles: [references.bib]

sphinx:
  local_extensions: {strict: _ext} # puts that folder on the path
  recursive_update: true
  config:
    # Listed in full to leave out Thebe, whose script raises an error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
      # In _ext:
      - captions
      - citations
      - docstrings
      - equations
      - execution
      - folds
      - headings
      - notebooks
      - prose_numbers
      - references
      - repository
      - search
      - strict
      - without_data
    include_patterns: ["chapters/*.md", "exercises/*.md", "exercises/solutions/*.md"]
    nb_execution_raise_on_error: true
    nb_merge_streams: true
    myst_heading_anchors: 3
    default_role: code
    autodoc_member_order: bysource
    autodoc_typehints: none
    napoleon_use_ivar: true
    toc_object_entries: false
    bibtex_cite_id: "{key}"
    html_search_scorer: _ext/search.js
    html_use_index: false
    # A centred equation leaves as much room on its left as its number takes, which a phone lacks.
    mathjax3_config: {chtml: {displayAlign: left}}
    html_theme_options:
      navbar_persistent: []
