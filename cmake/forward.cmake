# Makes the folder of headers that a PyTorch extension is compiled with. Beside kernlink's own, it
# has a header under each name of torch's that a line `// Stands for NAME...` in one of them lists.
#
# The build rule runs this file as a script, which writes those that forward.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(stand_ins ${PROJECT_SOURCE_DIR}/src/extension/include)
  set(folder ${PROJECT_BINARY_DIR}/${extension_dir})
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${stand_ins}/kernlink ${folder}/kernlink SYMBOLIC)
  file(GLOB headers CONFIGURE_DEPENDS ${stand_ins}/kernlink/torch/*.h)
  add_custom_command(OUTPUT forwarded.txt
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DLIST=${PROJECT_BINARY_DIR}/forwarded.txt
            -P ${CMAKE_CURRENT_LIST_FILE}
    DEPENDS ${headers} ${CMAKE_CURRENT_LIST_FILE}
    VERBATIM)
  add_custom_target(kernlink_forward DEPENDS forwarded.txt)
  return()
endif()

file(GLOB headers RELATIVE ${FOLDER} ${FOLDER}/kernlink/torch/*.h)
foreach(header ${headers})
  file(STRINGS ${FOLDER}/${header} lines REGEX "^// Stands for ")
  string(REPLACE "// Stands for " "" lines "${lines}")
  string(REPLACE " " ";" claimed "${lines}")
  foreach(name ${claimed})
    list(APPEND names ${name})
    string(APPEND text_${name} "#include <${header}>\n")
  endforeach()
endforeach()
list(REMOVE_DUPLICATES names)

if(EXISTS ${LIST})
  file(READ ${LIST} stale)
  list(REMOVE_ITEM stale "" ${names})
  foreach(name ${stale})
    file(REMOVE ${FOLDER}/${name})
  endforeach()
endif()
foreach(name ${names})
  file(CONFIGURE OUTPUT ${FOLDER}/${name} CONTENT "${text_${name}}")  # an unchanged one keeps its time
endforeach()
file(WRITE ${LIST} "${names}")
