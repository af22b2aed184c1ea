site_name: tickwire
site_description: Encrypted game networking for Python
use_directory_urls: false # so that the built site also works from disk

theme:
  name: material
  font: false # the site loads nothing from other hosts
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight, toc.integrate]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: indigo
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: indigo

extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [sdk, transports]
          options:
            preload_modules: [tickwire_transports]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_symbol_type_heading: true

nav:
  - Start:
      - index.md
      - Tutorial: tutorial.md
      - arena.md
      - how-to/from-sockets.md
      - coming-from.md
      - troubleshooting.md
  - How-to:
      - how-to/typed-messages.md
      - how-to/channels.md
      - how-to/state.md
      - how-to/groups.md
      - how-to/requests.md
      - how-to/pipelines.md
      - how-to/state-sync.md
      - how-to/asyncio-tick-loop.md
      - how-to/clocks.md
      - how-to/bad-links.md
      - how-to/lag.md
      - how-to/logins.md
      - how-to/friends.md
      - how-to/rendezvous.md
      - how-to/getting-back-in.md
      - how-to/without-udp.md
      - how-to/browser.md
      - how-to/shipping.md
      - how-to/patches.md
      - how-to/tokens.md
      - how-to/agones.md
      - how-to/metrics.md
  - Topics:
      - topics/modes.md
      - topics/retries.md
      - topics/ctrl-c.md
      - topics/security.md
      - topics/p2p.md
      - topics/scaling.md
      - performance.md
      - robustness.md
      - topics/code-map.md
  - Reference:
      - reference/endpoints.md
      - reference/events.md
      - reference/schema.md
      - reference/settings.md
      - reference/errors.md
      - reference/p2p.md
      - reference/sync.md
      - reference/aio.md
      - reference/testing.md
      - reference/fleet.md
      - reference/typescript.md
      - command-line.md
      - protocol.md
      - p2p-protocol.md
      - tunnel-protocol.md
      - sync-protocol.md
