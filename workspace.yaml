load_from:
  - python_module:
      module_name: pdl1_assets.definitions
      attribute: defs
      location_name: pdl1_assets
