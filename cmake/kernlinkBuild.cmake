# kernlink_add_library(NAME SOURCE... [ARCHS sm_90...] [NAMES "run<float>"...] [INCLUDE_DIRS ...]
#                      [DEFINES ...] [LIBRARY_DIRS ...] [LIBRARIES ...] [RUN_PATHS ...] [OPTIONS ...])
#     Builds libNAME.so for a GPU, with `kernlink build`. NAME is a target that others can link to.
# kernlink_add_fatbin(NAME SOURCE... [ARCHS ...] [NAMES ...] [INCLUDE_DIRS ...] [DEFINES ...] [OPTIONS ...])
#     Builds NAME.fatbin with `kernlink compile`.
#
# Both set NAME_FILE, and need no enable_language(CUDA). The command runs in every build, because its
# cache knows the real dependencies. A file that comes out the same keeps its time.

# Sets `arguments` and `inputs` in the caller, from the caller's given_* variables. A library may be a
# target, and a source may be generated.
function(_kernlink_spell_arguments output)
  set(inputs "")
  get_filename_component(real_output "${output}" REALPATH)
  foreach(source IN LISTS given_UNPARSED_ARGUMENTS)
    get_filename_component(path "${source}" ABSOLUTE)
    if(NOT EXISTS "${path}")
      get_filename_component(path "${source}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
    endif()
    # The command would refuse it too, but a clean would remove the source.
    get_filename_component(real "${path}" REALPATH)
    if(real STREQUAL real_output)
      message(FATAL_ERROR "${source} is both an input and the output; give the target another name")
    endif()
    list(APPEND inputs "${path}")
  endforeach()
  set(words ${inputs})
  foreach(library IN LISTS given_LIBRARIES)
    if(TARGET "${library}")
      list(REMOVE_ITEM given_LIBRARIES "${library}")
      list(APPEND inputs "$<TARGET_FILE:${library}>")
      set(folders "$<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>")
      list(APPEND words "$<TARGET_FILE:${library}>"
           "$<$<BOOL:${folders}>:-I$<JOIN:${folders},$<SEMICOLON>-I>>")
    endif()
  endforeach()
  set(inputs ${inputs} PARENT_SCOPE)
  foreach(pair ARCHS:--arch NAMES:--name INCLUDE_DIRS:-I DEFINES:-D LIBRARY_DIRS:-L LIBRARIES:-l
               RUN_PATHS:--rpath)
    string(REGEX MATCH "^([A-Z_]+):(.*)$" pair ${pair})
    set(flag ${CMAKE_MATCH_2})
    foreach(value IN LISTS given_${CMAKE_MATCH_1})
      list(APPEND words ${flag} "${value}")
    endforeach()
  endforeach()
  set(arguments ${words} -o "${output}" -- ${given_OPTIONS} PARENT_SCOPE)
endfunction()

function(kernlink_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" ""
    "ARCHS;NAMES;INCLUDE_DIRS;DEFINES;LIBRARY_DIRS;LIBRARIES;RUN_PATHS;OPTIONS")
  set(file "${CMAKE_CURRENT_BINARY_DIR}/lib${name}.so")
  _kernlink_spell_arguments("${file}")
  add_custom_target(${name}_build ALL COMMAND "${kernlink_COMMAND}" build --device cuda ${arguments}
    DEPENDS ${inputs} BYPRODUCTS "${file}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "kernlink build lib${name}.so" COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${name} SHARED IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${file}" IMPORTED_NO_SONAME ON)
  add_dependencies(${name} ${name}_build)
  set(${name}_FILE "${file}" PARENT_SCOPE)
endfunction()

function(kernlink_add_fatbin name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "ARCHS;NAMES;INCLUDE_DIRS;DEFINES;OPTIONS")
  set(file "${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin")
  _kernlink_spell_arguments("${file}")
  add_custom_target(${name} ALL COMMAND "${kernlink_COMMAND}" compile ${arguments}
    DEPENDS ${inputs} BYPRODUCTS "${file}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "kernlink compile ${name}.fatbin" COMMAND_EXPAND_LISTS VERBATIM)
  set(${name}_FILE "${file}" PARENT_SCOPE)
endfunction()
