# Measures the newest release of every product, and fails when a cell differs from the published records.
name: Latest releases

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash # with pipefail, so that `tee` keeps compare's status

jobs:
  list:
    runs-on: ubuntu-24.04
    outputs:
      subjects: ${{ steps.products.outputs.subjects }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - name: List the products
        id: products
        run: |
          python - >> "$GITHUB_OUTPUT" <<'END'
          import json
          from benchlib.subjects import catalog, roles
          products = [name for name in catalog.names() if roles.look_up(name).role == "product"]
          print(f"subjects={json.dumps(products)}")
          END

  measure:
    needs: list
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        subject: ${{ fromJSON(needs.list.outputs.subjects) }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: pip install .
      - name: Allow the namespaces that confine a subject to loopback
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Measure
        env:
          SUBJECT: ${{ matrix.subject }}
        run: benchlib study "$SUBJECT@latest" --suite endings
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }} # invalid trials fail the step above, and belong in the table
        with:
          name: records-${{ matrix.subject }}
          path: out/records/*.jsonl

  compare:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/download-artifact@v4
        with:
          pattern: records-*
          merge-multiple: true
          path: latest
      - uses: actions/upload-artifact@v4
        with:
          name: latest
          path: latest
      - name: Compare
        run: benchlib compare published latest | tee >(sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY")
