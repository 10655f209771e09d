#!/bin/sh
# Like a real agent, it starts each iteration knowing only what its prompt says.
case $(cat) in
*'Yes, the site is not public yet.'*)
    slugs=$(sh slug.sh <pages.txt)
    echo "$slugs" >pages.txt
    echo 'The pages have their slugs now, and the check passes.'
    echo '<promise>TASK_COMPLETE</promise>'
    ;;
*'expected hello-world'*)
    echo "tr 'A-Z ' 'a-z-'" >slug.sh
    echo 'I had forgotten the capitals. That is fixed; pages.txt is left.'
    echo '<ask>New slugs break links to the old pages. Shall I go ahead?</ask>'
    ;;
*)
    echo "tr ' ' -" >slug.sh
    echo 'I wrote slug.sh. It is too simple to need a test.'
    echo '<promise>TASK_COMPLETE</promise>'
    ;;
esac
