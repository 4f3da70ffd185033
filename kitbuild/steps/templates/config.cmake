# find_package({{ package.name }}) gives the target {{ package.target }}.
if(NOT TARGET {{ package.target }})
  get_filename_component(_kitbuild_kit "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library({{ package.target }} SHARED IMPORTED)
  set_property(TARGET {{ package.target }} PROPERTY IMPORTED_LOCATION "${_kitbuild_kit}/lib/lib{{ package.libraries[0] }}.so")
  set_property(TARGET {{ package.target }} PROPERTY INTERFACE_INCLUDE_DIRECTORIES
    {%- for each in package.include %} "${_kitbuild_kit}/{{ each | cmake }}"{% endfor %})
  set_property(TARGET {{ package.target }} PROPERTY INTERFACE_COMPILE_DEFINITIONS
    {%- for each in package.defines %} "{{ each | cmake }}"{% endfor %})
  set_property(TARGET {{ package.target }} PROPERTY INTERFACE_COMPILE_OPTIONS
    {%- for each in package.flags %} "{{ each | cmake }}"{% endfor %})
  set_property(TARGET {{ package.target }} PROPERTY INTERFACE_LINK_LIBRARIES
    {%- for each in package.libraries[1:] %} "${_kitbuild_kit}/lib/lib{{ each }}.so"{% endfor %}
    {%- for each in package.flags %} "{{ each | cmake }}"{% endfor %})
  {% if package.cxx_standard %}
  if(CMAKE_CXX_COMPILER_LOADED)
    set_property(TARGET {{ package.target }} PROPERTY INTERFACE_COMPILE_FEATURES cxx_std_{{ package.cxx_standard }})
  endif()
  {% endif %}
  unset(_kitbuild_kit)
endif()
