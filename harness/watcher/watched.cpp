// Only the name of this library counts; see meson.build.
