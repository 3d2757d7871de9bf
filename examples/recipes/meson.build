# A recipe is one file to copy: it uses gyre and the libraries listed here, and nothing of common/.
recipes = {
}

foreach name, libraries : recipes
  program = executable(name, name + '.c', dependencies: [gyre_dep, libraries])
  if not is_disabler(program)
    examples += {name: program}
  endif
endforeach
