#!/usr/bin/env bash
# Usage: embed.sh BODY.html STYLES.css SCRIPT.js...
# Prints C++ that holds the page up to its data. The page's policy allows the
# styles and the script by their hashes, and nothing else.
set -euo pipefail

body=$(cat "$1")
styles=$(cat "$2")
script=$(cat "${@:3}")

hash_of() {
  local hex
  hex=$(printf %s "$1" | sha256sum)
  printf %s "${hex%% *}" | tr a-f A-F | basenc --base16 --decode | base64
}

cat <<END
#include "passes/pictures/page.h"

const char wick::pictures::kViewer[] = R"viewer(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-$(hash_of "$styles")'; script-src 'sha256-$(hash_of "$script")'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>wick</title>
<style>$styles</style>
<script type="module">$script</script>
</head>
<body>
$body
)viewer";
END
