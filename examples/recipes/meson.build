# A recipe is one file to copy: it uses gyre and the libraries listed here, and nothing of common/.
recipes = {
  'daily': [],
  'postgres': [dependency('libpq', required: false, include_type: 'system')],
  'rate_limit': [],
  'watchdog': [dependency('libsystemd', required: false)],
}

foreach name, libraries : recipes
  buildable = true
  foreach library : libraries
    buildable = buildable and library.found()
  endforeach
  if buildable
    examples += {name: executable(name, name + '.c', dependencies: [gyre_dep, libraries])}
  endif
endforeach
